#include "server/types/set.h"

#include <algorithm>

#include "common/resp/text.h"
#include "server/types/allocation.h"

namespace stele::server {

size_t Set::memory_bytes() const {
  return allocation_bytes(sizeof(Set)) + integers_.capacity() * sizeof(int64_t) +
         strings_.heap_bytes();
}

bool Set::contains(std::string_view member) const {
  return integral_ ? find_integer(member) != integers_.end() : strings_.find(member).has_value();
}

bool Set::insert(std::string_view member) {
  if (integral_) {
    if (const auto integer = resp::parse_integer(member)) {
      const auto place = std::lower_bound(integers_.begin(), integers_.end(), *integer);
      if (place != integers_.end() && *place == *integer) return false;
      if (integers_.size() < kMaxSortedIntegers) {
        integers_.insert(place, *integer);
        return true;
      }
    }
    for (const int64_t integer : integers_) strings_.set(Digits(integer).view(), {});
    integers_ = std::vector<int64_t>();
    integral_ = false;
  }
  return strings_.set(member, {});
}

bool Set::erase(std::string_view member) {
  if (!integral_) return strings_.erase(member);
  const auto place = find_integer(member);
  if (place == integers_.end()) return false;
  integers_.erase(place);
  if (integers_.size() < integers_.capacity() / 4) integers_.shrink_to_fit();
  return true;
}

void Set::become_sorted_if_it_fits() {
  if (integral_ || size() > kMaxSortedIntegers) return;
  std::vector<int64_t> integers;
  scan_all(strings_, [&](Field field) {
    if (const auto integer = resp::parse_integer(field.name)) integers.push_back(*integer);
  });
  if (integers.size() != size()) return;
  for (const int64_t integer : integers) strings_.erase(Digits(integer).view());
  std::sort(integers.begin(), integers.end());
  integers_ = std::move(integers);
  integral_ = true;
}

std::string Set::random(Random& random) const {
  if (!integral_) return std::string(strings_.random(random).name);
  return std::string(Digits(integers_[random.below(integers_.size())]).view());
}

std::vector<int64_t>::const_iterator Set::find_integer(std::string_view member) const {
  const auto integer = resp::parse_integer(member);
  if (!integer) return integers_.end();
  const auto place = std::lower_bound(integers_.begin(), integers_.end(), *integer);
  return place != integers_.end() && *place == *integer ? place : integers_.end();
}

}  // namespace stele::server
