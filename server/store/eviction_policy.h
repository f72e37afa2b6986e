#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stele::server {

enum class EvictionPolicy : uint8_t {
  kVolatileLru,
  kVolatileLfu,
  kVolatileRandom,
  kVolatileTtl,
  kAllKeysLru,
  kAllKeysLfu,
  kAllKeysRandom,
  kNoEviction,
};

// In the enumeration's order.
inline constexpr std::array<std::string_view, 8> kEvictionPolicyNames = {
    "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
    "allkeys-lru",  "allkeys-lfu",  "allkeys-random",  "noeviction"};

constexpr bool is_lfu(EvictionPolicy policy) {
  return policy == EvictionPolicy::kVolatileLfu || policy == EvictionPolicy::kAllKeysLfu;
}

constexpr bool is_volatile(EvictionPolicy policy) { return policy <= EvictionPolicy::kVolatileTtl; }

// The store reads these at every use, so CONFIG SET takes effect at once.
struct MemoryConfig {
  uint64_t maxmemory = 1ULL << 30;  // zero: unbounded
  EvictionPolicy policy = EvictionPolicy::kNoEviction;
  uint64_t samples = 5;
  uint64_t lfu_log_factor = 10;
  uint64_t lfu_decay_minutes = 1;
};

}  // namespace stele::server
