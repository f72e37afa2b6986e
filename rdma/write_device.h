// What a back end supplies to make a WritePort: the device's calls, and none of the bookkeeping.
// device_port.h has the rest. Threading and errors are as in write_port.h.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "rdma/write_port.h"

namespace stele::rdma {

// Every receive points at one buffer of this size, which is never read. An immediate puts nothing
// there, but a receive without a buffer reportedly hangs a writer on EFA.
inline constexpr uint32_t kDiscardBytes = 64;

// A write that the device holds. Its address is the context that comes back in its completion.
struct WriteRequest {
  std::array<void*, 8> scratch;  // libfabric's, until then
  Write write;
};

// One pair's memory. It outlives the pair's link.
struct RingMemory {
  std::span<char> inbox;
  std::span<char> outbox;
};

// One pair's share of a device: its two registrations, and its way to the peer. Only the inbox is
// registered for the peer, and only for writing.
class WriteLink {
 public:
  struct Posted {
    size_t count;         // this many, from the first, may yet be reported
    std::string failure;  // empty if all are under way
  };

  virtual ~WriteLink() = default;

  virtual std::string offer() const = 0;
  // True if it can write at once. Otherwise it can after on_connected() or the first arrival.
  virtual bool connect(std::string_view offer, std::string_view peer_ip) = 0;

  // The send queue has room for them.
  virtual Posted post(std::span<WriteRequest* const> requests) = 0;

  // Withdraws both registrations. True if that also cancels the link's writes, which are then never
  // reported. Otherwise the link must live until they are.
  virtual bool revoke() = 0;
};

// Tags, signals and contexts are passed on as they came, unchecked.
class WriteEvents {
 public:
  virtual void on_connected(uint16_t tag) = 0;
  virtual void on_arrival(uint16_t tag, uint16_t signal) = 0;
  // `failure` is empty if the write is in place.
  virtual void on_completion(void* context, std::string_view failure) = 0;
  virtual void on_failure(uint16_t tag, std::string_view why) = 0;
  // The device is of no more use to any pair.
  virtual void on_breakdown(std::string_view why) = 0;

 protected:
  ~WriteEvents() = default;
};

// It has protection domains of its own, so no key of the arena's means anything to it.
class WriteDevice {
 public:
  struct Traits {
    std::string_view name;
    std::string_view family;
    size_t queue_depth;  // the most writes that all links together may have posted
  };

  // The most completions that one poll() takes from a queue.
  static constexpr size_t kBatch = 64;

  virtual ~WriteDevice() = default;

  virtual Traits traits() const = 0;
  // Events name the link by `tag`, which no other link has.
  virtual std::unique_ptr<WriteLink> open(WritePort::Role role, uint16_t tag, RingMemory rings) = 0;

  // As WritePort's.
  virtual bool poll(WriteEvents& events) = 0;
  virtual int wait_fd() const = 0;
  virtual bool prepare_wait() = 0;

  // Cancels every write. Afterwards the links and the device can only be destroyed, in that order.
  virtual void stop() = 0;
};

// Entries in a send queue and a receive queue.
struct QueueSizes {
  size_t sends;
  size_t receives;

  // With one more send for each pair, which the port keeps for those that have none under way.
  static QueueSizes for_pairs(size_t pairs) {
    pairs = std::max<size_t>(pairs, 1);
    return {pairs * (kMaxWritesUnderWay + 1), pairs * 2 * kMaxWritesUnderWay};
  }

  // Every completion uses up an entry of one queue, so the two cannot overrun a completion queue
  // that is as long as both. With too few of either, writes only wait.
  QueueSizes within(QueueSizes most, size_t most_completions) const {
    const size_t fewer_sends = std::min({sends, most.sends, most_completions / 2});
    return {fewer_sends, std::min({receives, most.receives, most_completions - fewer_sends})};
  }
};

}  // namespace stele::rdma
