// Divides a number of like things, such as tags, among holders that may never give them back.
//
// Half is set aside in equal parts, and a holder can always have its part. It may borrow from the
// other half while it has borrowed less than is left there. A lone holder's part is everything.
// With more holders than things there are no parts, and only the rule for borrowing holds.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <vector>

namespace stele::rdma {

class Quota {
 public:
  Quota() = default;
  Quota(size_t total, size_t holders) : total_(total), free_(total) { set_holders(holders); }

  // No fewer than before. A newcomer has its part once the others have given enough back.
  void set_holders(size_t holders) {
    assert(holders >= held_.size());
    held_.resize(holders);
    part_ = part_of(total_, holders);
    unborrowed_ = static_cast<ptrdiff_t>(total_ - part_ * holders);
    for (const size_t held : held_) unborrowed_ -= std::max<ptrdiff_t>(borrowed(held), 0);
  }

  size_t held(size_t holder) const { return held_[holder]; }
  // The most that one holder can have, if nothing is borrowed yet.
  size_t ceiling() const { return part_ + (total_ - part_ * held_.size() + 1) / 2; }

  bool allows(size_t holder) const {
    return free_ > 0 && (held_[holder] < part_ || borrowed(held_[holder]) < unborrowed_);
  }

  void take(size_t holder) {
    assert(allows(holder));
    --free_;
    if (held_[holder]++ >= part_) --unborrowed_;
  }

  void give_back(size_t holder) {
    assert(held_[holder] > 0);
    ++free_;
    if (--held_[holder] >= part_) ++unborrowed_;
  }

 private:
  static size_t part_of(size_t total, size_t holders) {
    assert(holders > 0);
    if (holders == 1) return total;
    return holders > total ? 0 : std::max<size_t>(total / 2 / holders, 1);
  }

  ptrdiff_t borrowed(size_t held) const { return static_cast<ptrdiff_t>(held - part_); }

  size_t total_ = 0;
  size_t free_ = 0;
  size_t part_ = 0;
  ptrdiff_t unborrowed_ = 0;  // negative only after set_holders()
  std::vector<size_t> held_;
};

}  // namespace stele::rdma
