#include "common/base/bit_tree.h"

#include <bit>
#include <cassert>
#include <utility>

namespace stele {

void BitTree::insert(size_t member) {
  for (std::vector<uint64_t>& words : levels_) {
    if (member / 64 >= words.size()) words.resize(member / 64 + 1);
    uint64_t& word = words[member / 64];
    if (std::exchange(word, word | uint64_t{1} << member % 64) != 0) return;
    member /= 64;
  }
  assert(member == 0);
}

void BitTree::erase(size_t member) {
  if (!contains(member)) return;
  for (std::vector<uint64_t>& words : levels_) {
    if ((words[member / 64] &= ~(uint64_t{1} << member % 64)) != 0) return;
    member /= 64;
  }
}

size_t BitTree::next(size_t from) const {
  for (size_t level = 0; level < levels_.size() && from / 64 < levels_[level].size(); ++level) {
    if (const uint64_t rest = levels_[level][from / 64] >> from % 64; rest != 0) {
      from += std::countr_zero(rest);
      while (level-- > 0) from = 64 * from + std::countr_zero(levels_[level][from]);
      return from;
    }
    from = from / 64 + 1;
  }
  return kNone;
}

}  // namespace stele
