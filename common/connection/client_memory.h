// maxmemory-clients: when the buffers of all clients together pass it, the largest clients are
// closed until the rest fit. No I/O.
#pragma once

#include <cassert>
#include <cstdint>
#include <vector>

#include "common/connection/config.h"

namespace stele::connection {

// In bytes; zero if there is none.
uint64_t resolve(const ClientMemoryLimit& limit, uint64_t maxmemory);

// What one thread's clients hold, and when that calls for a look at each of them.
class ClientMemory {
 public:
  size_t bytes() const { return bytes_; }
  void change(size_t from_bytes, size_t to_bytes) {
    assert(from_bytes <= bytes_);
    bytes_ = bytes_ - from_bytes + to_bytes;
  }

  // `share_bytes` is this thread's share of the limit, and is not zero. A look takes time in
  // proportion to the clients and may find nobody to close, so after one it takes some growth, or
  // look_again(), to call for the next.
  bool calls_for_look(uint64_t share_bytes);
  void look_again() { next_look_bytes_ = 0; }

 private:
  size_t bytes_ = 0;
  size_t next_look_bytes_ = 0;
};

struct ClientUsage {
  uint64_t id;  // the caller's own name for the client
  size_t bytes;
  bool no_evict;
};

// The ids of those to close.
std::vector<uint64_t> choose_evictions(std::vector<ClientUsage> clients, uint64_t limit_bytes);

}  // namespace stele::connection
