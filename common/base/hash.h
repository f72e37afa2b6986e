#pragma once

#include <cstdint>
#include <string_view>

namespace stele {

// XXH3, which is part of the protocol: proxies hash keys as their servers do.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed);
// With this process's seed.
uint64_t hash_bytes(std::string_view bytes);

// Keeps clients from predicting buckets. Call it once, before any index is filled or thread begun.
void seed_hash(uint64_t seed);
uint64_t hash_seed();

// SplitMix64: quick, seeded, and good enough for sampling. Not for secrets.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  uint64_t below(uint64_t bound) { return next() % bound; }

 private:
  uint64_t state_;
};

}  // namespace stele
