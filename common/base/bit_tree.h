// A set of small integers, at one bit each, that finds its next member without reading the zeros on
// the way: a bit of each higher level says that a word of the level below is not zero.
//
// It takes memory up to the highest member that it has had. Not thread-safe.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace stele {

class BitTree {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  bool contains(size_t member) const {
    return member / 64 < levels_[0].size() && (levels_[0][member / 64] >> member % 64 & 1) != 0;
  }
  void insert(size_t member);
  void erase(size_t member);
  // The lowest member that is at least `from`, or kNone.
  size_t next(size_t from) const;

 private:
  // Enough that the highest is a single word.
  std::array<std::vector<uint64_t>, 6> levels_;
};

}  // namespace stele
