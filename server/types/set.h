// A set. While it has held only a few integers it keeps them sorted, as Redis does.
//
// A visitor must not change the set, and a member's view lasts only for its visit.
#pragma once

#include <string>
#include <vector>

#include "server/records/object.h"
#include "server/types/digits.h"
#include "server/types/field_map.h"

namespace stele::server {

class Set final : public Object {
 public:
  static constexpr Type kType = Type::kSet;
  static constexpr size_t kMaxSortedIntegers = 512;

  size_t memory_bytes() const override;
  bool empty() const override { return size() == 0; }
  std::unique_ptr<Object> clone() const override { return std::make_unique<Set>(*this); }
  std::string_view encoding() const override { return integral_ ? "intset" : "hashtable"; }
  size_t shed(size_t blocks) override { return strings_.shed_fields(blocks); }

  size_t size() const { return integral_ ? integers_.size() : strings_.size(); }
  bool contains(std::string_view member) const;
  // These two say whether the set changed.
  bool insert(std::string_view member);
  bool erase(std::string_view member);
  // Goes back to the sorted form, if the members are few and all integers.
  void become_sorted_if_it_fits();

  // The set must not be empty.
  std::string random(Random& random) const;

  // Calls `visit(std::string_view)` for some members and returns the next cursor. A small set is
  // visited whole.
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit) const {
    if (!integral_) return strings_.scan(cursor, [&](Field field) { visit(field.name); });
    for (const int64_t integer : integers_) visit(Digits(integer).view());
    return 0;
  }

 private:
  // Intersections probe a set once for each member of another, so the linear form stays short.
  static constexpr size_t kMaxPackedMembers = 32;

  // Where the member is in integers_, or the end.
  std::vector<int64_t>::const_iterator find_integer(std::string_view member) const;

  bool integral_ = true;  // which of the two holds the members
  std::vector<int64_t> integers_;
  FieldMap strings_{kMaxPackedMembers};  // with empty values
};

}  // namespace stele::server
