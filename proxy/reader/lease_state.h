// What a proxy knows of one session: how long its lease runs and which slabs have been retired.
// With it, the checks that a one-sided read must pass. No I/O and no clock.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "common/protocol/descriptor.h"
#include "proxy/reader/descriptor_cache.h"
#include "proxy/reader/fallback.h"

namespace stele::proxy {

class LeaseState {
 public:
  // `session` is not zero, and is never used again by this thread.
  void begin(uint32_t session, uint64_t arena_bytes, uint64_t slab_bytes);
  // Voids all the session's descriptors, and its reads in flight.
  void end();
  // Counted from when the renewal was sent, so no clocks are compared.
  void extend(int64_t sent_ns, int64_t granted_ns);
  // False if there is no such slab.
  bool retire(const protocol::Retirement& retirement);

  uint32_t session() const { return session_; }  // zero if there is none
  bool running(int64_t now_ns) const;

  // Whether the descriptor still holds: session, lease, generations and time to live. Before a read
  // this only saves effort. What makes the read good is that it holds after the completion.
  Fallback check_descriptor(const CachedDescriptor& descriptor, int64_t now_ns) const;

 private:
  bool retired(uint64_t offset, uint32_t generation) const;

  uint32_t session_ = 0;
  int64_t ends_ns_ = 0;
  unsigned slab_shift_ = 0;
  // For each slab, its latest generation known to be retired, if any.
  std::vector<int64_t> retired_through_;
};

// These look at the proxy's own copy of what was read: the stamp, or the stamp and the key.
Fallback check_stamp(const CachedDescriptor& descriptor, const void* stamp);
Fallback check_record(const CachedDescriptor& descriptor, std::string_view key, const char* record);

}  // namespace stele::proxy
