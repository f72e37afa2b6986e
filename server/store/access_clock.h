// What an entry's access field means: when it was last used or, under an LFU policy, a logarithmic
// use count that decays with time, as Redis defines it.
#pragma once

#include <cstdint>
#include <optional>

#include "common/base/hash.h"
#include "server/records/entry.h"
#include "server/store/eviction_policy.h"

namespace stele::server {

// What is known of the use of a key that comes from elsewhere.
struct Usage {
  std::optional<uint64_t> idle_seconds;
  std::optional<uint8_t> frequency;
};

class AccessClock {
 public:
  AccessClock(const MemoryConfig& config, Random& random) : config_(config), random_(random) {}

  void start(Entry& entry, int64_t unix_ms) const;
  void touch(Entry& entry, int64_t unix_ms);
  // Takes the part that the policy goes by, if that is given. Idle times stop at 40 days.
  void restore(Entry& entry, Usage usage, int64_t unix_ms) const;

  static int64_t used_at_ms(const Entry& entry, int64_t unix_ms);
  uint32_t frequency(const Entry& entry, int64_t unix_ms) const;

 private:
  const MemoryConfig& config_;
  Random& random_;
};

}  // namespace stele::server
