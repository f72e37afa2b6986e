// What a program's settings give to one thread's streams.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "rdma/write_ports.h"

namespace stele::rdma::stream {

// Large rings are for the few connections that are busy. Small ones are for those of one client,
// of which there may be thousands, and together they get only a share of the budget.
enum class RingSize : uint8_t { kLarge, kSmall };

struct Limits {
  size_t ring_bytes(RingSize size) const {
    return size == RingSize::kLarge ? large_ring_bytes : small_ring_bytes;
  }
  bool is_small(size_t ring_bytes) const { return ring_bytes <= small_ring_bytes; }
  size_t small_rings_bytes() const { return memory_bytes / 8; }
  size_t max_pairs() const {
    return memory_bytes / (2 * large_ring_bytes) + small_rings_bytes() / (2 * small_ring_bytes);
  }

  size_t memory_bytes = 0;
  // These two are no settings, but tests shrink them. Each is a multiple of 4 KiB.
  size_t large_ring_bytes = size_t{512} << 10;
  size_t small_ring_bytes = size_t{64} << 10;
};

struct Setup {
  WritePorts ports;
  Limits limits;
};

// `choice` is that of fabric-writes. A server's streams are accepted as well as dialled.
Setup set_up(const Options& options, std::string_view choice, size_t memory_bytes, bool accepts);

// Says at the start of a program what its writes may use.
void log_setup(const Setup& setup, std::string_view choice);

}  // namespace stele::rdma::stream
