// What an entry's access field means: when it was last used or, under an LFU policy, a logarithmic
// use count that decays with time, as Redis defines it.
#pragma once

#include <cstdint>

#include "common/base/hash.h"
#include "server/records/entry.h"
#include "server/store/eviction_policy.h"

namespace stele::server {

class AccessClock {
 public:
  AccessClock(const MemoryConfig& config, Random& random) : config_(config), random_(random) {}

  void start(Entry& entry, int64_t unix_ms) const;
  void touch(Entry& entry, int64_t unix_ms);

  static int64_t used_at_ms(const Entry& entry, int64_t unix_ms);
  uint32_t frequency(const Entry& entry, int64_t unix_ms) const;

 private:
  const MemoryConfig& config_;
  Random& random_;
};

}  // namespace stele::server
