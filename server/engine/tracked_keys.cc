#include "server/engine/tracked_keys.h"

#include <algorithm>
#include <cassert>
#include <utility>

namespace stele::server {
namespace {

constexpr size_t kMeanNameBytes = 256;
constexpr size_t kAlwaysAllowedNameBytes = size_t{1} << 20;

}  // namespace

void TrackedKeys::add(std::string_view key, uint64_t reader,
                      const std::function<bool(uint64_t)>& is_gone) {
  free_garbage(1);
  auto place = table_.lower_bound(key);
  if (place == table_.end() || place->first != key) {
    place = table_.emplace_hint(place, key, Readers());
    name_bytes_ += key.size();
  }
  Readers& readers = place->second;
  if (std::ranges::binary_search(readers, reader)) return;
  if (readers.size() == readers.capacity()) items_ -= std::erase_if(readers, is_gone);
  readers.insert(std::ranges::lower_bound(readers, reader), reader);
  ++items_;
}

TrackedKeys::Item TrackedKeys::take(std::string_view key) {
  const auto place = table_.find(key);
  return place != table_.end() ? take(place) : Item{};
}

TrackedKeys::Item TrackedKeys::take_any() {
  assert(!table_.empty());
  const auto next = table_.upper_bound(last_taken_);
  Item item = take(next != table_.end() ? next : table_.begin());
  last_taken_ = item.key;
  return item;
}

void TrackedKeys::clear() {
  if (!table_.empty()) garbage_.push_back(std::exchange(table_, {}));
  items_ = name_bytes_ = 0;
}

bool TrackedKeys::exceeds(uint64_t max_keys) const {
  const bool too_long =
      name_bytes_ > kAlwaysAllowedNameBytes && name_bytes_ / kMeanNameBytes > max_keys;
  return max_keys != 0 && (keys() > max_keys || too_long);
}

void TrackedKeys::free_garbage(size_t keys) {
  for (; keys > 0 && has_garbage(); --keys) {
    garbage_.back().erase(garbage_.back().begin());
    if (garbage_.back().empty()) garbage_.pop_back();
  }
}

TrackedKeys::Item TrackedKeys::take(Table::iterator place) {
  auto node = table_.extract(place);
  items_ -= node.mapped().size();
  name_bytes_ -= node.key().size();
  return {std::move(node.key()), std::move(node.mapped())};
}

}  // namespace stele::server
