// Items in the order of their `id`, as a search tree of short sorted arrays. Every operation takes
// logarithmic time, and items that arrive in order lie packed, with no links of their own.
//
// An array is never empty, and is filed under a bound that none of its ids exceeds and that all of
// the next array's do. Inserting and erasing invalidate pointers to items.
#pragma once

#include <algorithm>
#include <cassert>
#include <iterator>
#include <map>
#include <memory_resource>
#include <utility>
#include <vector>

#include "server/types/stream_id.h"

namespace stele::server {

template <typename Item>
class StreamIdList {
 public:
  explicit StreamIdList(std::pmr::memory_resource& heap) : runs_(&heap) {}
  StreamIdList(const StreamIdList&) = delete;
  StreamIdList& operator=(const StreamIdList&) = delete;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const Item& front() const { return runs_.begin()->second.front(); }
  const Item& back() const { return runs_.rbegin()->second.back(); }

  // Calls `visit(const Item&)` for the items from `first` on, until it returns false.
  template <typename Visit>
  void walk(StreamId first, Visit&& visit) const {
    for (auto run = runs_.lower_bound(first); run != runs_.end(); ++run) {
      for (auto item = place_in(run->second, first); item != run->second.end(); ++item) {
        if (!visit(*item)) return;
      }
    }
  }

  // The first item whose id is at least `id`, or null.
  const Item* first_from(StreamId id) const {
    const Item* found = nullptr;
    walk(id, [&](const Item& item) {
      found = &item;
      return false;
    });
    return found;
  }
  const Item* find(StreamId id) const {
    const Item* item = first_from(id);
    return item != nullptr && item->id == id ? item : nullptr;
  }

  // Returns the item with `item`'s id, and whether that is new. Its id must not be changed.
  std::pair<Item*, bool> insert(const Item& item) {
    auto run = runs_.lower_bound(item.id);
    if (run == runs_.end()) run = runs_.try_emplace(run, StreamId::max());
    Run& items = run->second;
    const bool last = items.empty() || items.back().id < item.id;
    const auto place = last ? items.end() : place_in(items, item.id);
    if (!last && place->id == item.id) return {&*place, false};
    if (items.size() == kRunItems) {
      split(run, last ? kRunItems : kRunItems / 2);
      return insert(item);
    }
    ++size_;
    return {&*items.insert(place, item), true};
  }

  // The item must be there.
  void erase(StreamId id) {
    const auto run = runs_.lower_bound(id);
    assert(run != runs_.end());
    Run& items = run->second;
    const auto place = place_in(items, id);
    assert(place != items.end() && place->id == id);
    items.erase(place);
    --size_;
    if (items.empty()) {
      runs_.erase(run);
    } else if (items.size() <= items.capacity() / 8) {
      items.shrink_to_fit();
    }
  }

  // As Object::shed().
  size_t shed(size_t blocks) {
    size_t freed = 0;
    for (; freed < blocks && !runs_.empty(); ++freed) {
      size_ -= runs_.begin()->second.size();
      runs_.erase(runs_.begin());
    }
    return freed;
  }

 private:
  static constexpr size_t kRunItems = 32;

  using Run = std::pmr::vector<Item>;
  using Runs = std::pmr::map<StreamId, Run>;

  static auto place_in(auto& items, StreamId id) {
    return std::partition_point(items.begin(), items.end(),
                                [id](const Item& item) { return item.id < id; });
  }

  // Files the first `count` items apart.
  void split(typename Runs::iterator run, size_t count) {
    Run& upper = run->second;
    Run& lower = runs_.try_emplace(run, upper[count - 1].id)->second;
    lower.swap(upper);
    upper.reserve(kRunItems);
    upper.assign(lower.begin() + static_cast<ptrdiff_t>(count), lower.end());
    lower.resize(count);
  }

  Runs runs_;
  size_t size_ = 0;
};

}  // namespace stele::server
