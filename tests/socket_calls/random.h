#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace stele::socket_calls {

// SplitMix64.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  size_t below(size_t limit) { return next() % limit; }
  size_t between(size_t low, size_t high) { return low + below(high - low + 1); }
  bool one_in(size_t odds) { return below(odds) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace stele::socket_calls
