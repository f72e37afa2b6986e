// What `srd` and `efa-direct` agree on, so that either can write to the other.
//
// All of a port's pairs share one queue pair, so an immediate holds the receiver's tag for the pair
// above the signal. It goes to rdma-core unswapped, though that calls it big-endian, because
// libfabric's efa provider hands it over so.
//
// A device refuses writes from a host that it has no address handle for. The dialer makes its
// handle last, so an acceptor is connected only by the dialer's first write.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "rdma/efa_wire.h"
#include "rdma/write_device.h"

namespace stele::rdma::efa {

inline constexpr std::string_view kFamily = "efa";

// The status of a request, or a receive, in a queue pair that has stopped.
inline constexpr int kFlushed = 1;

inline constexpr const char* kNoNotifications =
    "the device cannot signal completions, so an idle process would have to poll";
inline constexpr const char* kStopped = "the device has stopped the queue pair";

struct WriteOffer {
  srd::Address address;
  Region inbox;
  uint64_t tag;

  std::string encode() const { return to_wire(kFamily, *this); }

  static WriteOffer decode(std::string_view bytes, size_t ring_bytes) {
    const auto offer = from_wire<WriteOffer>(kFamily, "offer", bytes);
    if (offer.tag > UINT16_MAX || offer.address.qp_number > UINT16_MAX ||
        offer.inbox.key > UINT32_MAX) {
      throw Error("malformed offer for fabric efa");
    }
    offer.inbox.require_ring(ring_bytes);
    return offer;
  }

  // To be joined with a signal.
  uint32_t immediate() const { return static_cast<uint32_t>(tag << 16); }
};

inline void report_arrival(uint32_t immediate, WriteEvents& events) {
  events.on_arrival(static_cast<uint16_t>(immediate >> 16), static_cast<uint16_t>(immediate));
}

}  // namespace stele::rdma::efa
