// The source of a queue pair's faults.
#pragma once

#include <cstdint>

namespace stele::fake_efa {

// SplitMix64.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t below(uint64_t bound) {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return (mixed ^ (mixed >> 31)) % bound;
  }

  bool chance(double probability) {
    constexpr uint64_t kScale = uint64_t{1} << 53;
    return static_cast<double>(below(kScale)) < probability * kScale;
  }

 private:
  uint64_t state_;
};

}  // namespace stele::fake_efa
