// What a proxy knows of one session: how long its lease runs, which slabs have been retired, and
// what time it is at the server. With it, the checks that the session must vouch for after a
// one-sided read. No I/O and no clock.
//
// An *epoch* is the number of retirements that the session has heard of. Whatever says where
// something lies carries the epoch from before the server said so, and is void once that slab has
// been retired in a later one.
#pragma once

#include <vector>

#include "proxy/session/descriptor_cache.h"
#include "proxy/session/fallback.h"
#include "proxy/session/server_clock.h"

namespace stele::proxy {

class LeaseState {
 public:
  // `session` is not zero, and is never used again by this thread.
  void begin(uint32_t session, uint64_t arena_bytes, uint64_t slab_bytes);
  // Voids all the session's descriptors, and its reads in flight.
  void end();
  // Counted from when the renewal was sent, so no clocks are compared.
  void extend(int64_t sent_ns, int64_t granted_ns);
  // Ends the lease now, for reads in flight too. The descriptors hold again once it is extended.
  void surrender() { ends_ns_ = 0; }
  // False if there is no such slab, or the epochs are used up. The session must then end.
  bool retire(uint32_t slab);

  uint32_t session() const { return session_; }  // zero if there is none
  uint32_t epoch() const { return epoch_; }
  bool running(int64_t now_ns) const;
  bool retired_since(uint64_t offset, uint32_t epoch) const {
    return offset >> slab_shift_ >= retired_in_.size() ||
           retired_in_[offset >> slab_shift_] > epoch;
  }
  // Only for a session that reads the index.
  ServerClock& clock() { return clock_; }
  const ServerClock& clock() const { return clock_; }

  // Whether the descriptor still holds: session, lease, slabs and time to live. Before a read this
  // only saves effort. What makes the read good is that it holds after the completion.
  Fallback check_descriptor(const CachedDescriptor& descriptor, int64_t now_ns) const;
  // The first two of those.
  Fallback check_descriptor_session(const CachedDescriptor& descriptor, int64_t now_ns) const;

 private:
  uint32_t session_ = 0;
  uint32_t epoch_ = 0;
  int64_t ends_ns_ = 0;
  unsigned slab_shift_ = 0;
  std::vector<uint32_t> retired_in_;  // by slab: the epoch that its last retirement began
  ServerClock clock_;
};

}  // namespace stele::proxy
