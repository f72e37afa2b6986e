// A hash index of nodes that someone else owns.
//
// It uses linear hashing: an insert splits one bucket at most and an erase merges two at most, so
// resizing never pauses and never holds two tables. A slot is a 48-bit pointer and 16 bits of the
// hash. A look-up reads one cache line, then the node.
//
// Node needs `uint64_t hash() const`. Not thread-safe. A visitor must not change the index.
#pragma once

#include <cassert>

#include "common/base/buckets.h"
#include "common/base/hash.h"
#include "common/base/linear_hashing.h"
#include "common/base/prefetch.h"

namespace stele {

template <typename Node>
class HashIndex {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t memory_bytes() const { return buckets_.memory_bytes(); }

  // `matches(const Node&)` decides among the nodes whose slots fit the hash.
  template <typename Matches>
  Node* find(uint64_t hash, Matches matches) const {
    const uint64_t* slot = find_slot(hash, matches);
    return slot == nullptr ? nullptr : node_in(*slot);
  }

  // A batch hides its cache misses by calling the first for every key, then the second.
  void prefetch_bucket(uint64_t hash) const {
    if (size_ > 0) prefetch_line(&home(hash));
  }
  // Returns the node that it fetches. That is only a guess, and so is null: find() is the judge.
  Node* prefetch_node(uint64_t hash) const {
    uint64_t guess = 0;
    const Bucket* bucket = size_ > 0 ? &home(hash) : nullptr;
    for (; bucket != nullptr && guess == 0; bucket = bucket->overflow) {
      // No early exit, which would be mispredicted for most keys.
      for (size_t i = Bucket::kSlots; i-- > 0;) {
        const uint64_t slot = bucket->slots[i];
        guess = ((slot ^ hash) & kTagBits) == 0 ? slot : guess;
      }
    }
    prefetch_line(node_in(guess));
    return node_in(guess);
  }

  // No equal node may be present.
  void insert(uint64_t hash, Node* node) {
    if (++size_ > kGrowLoad * buckets_.size()) split();
    buckets_.add_slot(home(hash), make_slot(hash, node));
  }

  void replace(uint64_t hash, const Node* present, Node* node) {
    *slot_of(hash, present) = make_slot(hash, node);
  }

  void erase(uint64_t hash, const Node* present) {
    buckets_.remove_slot(home(hash), *slot_of(hash, present));
    if (--size_ == 0) return clear();
    for (int i = 0; i < 2 && buckets_.size() > size_; ++i) merge();
  }

  void clear() {
    buckets_.clear();
    size_ = 0;
  }

  // Takes the index apart from its end, passing each node to `dispose(Node&)`, until about `limit`
  // have gone. Returns how many did. What is left can be drained or visited, but not searched.
  template <typename Dispose>
  size_t drain(size_t limit, Dispose&& dispose) {
    size_t drained = 0;
    while (drained < limit && buckets_.size() > 0) {
      const size_t last = buckets_.size() - 1;
      if (last >= kBucketsAhead) prefetch_nodes(last - kBucketsAhead);
      visit_bucket(last, [&](Node& node) {
        ++drained;
        dispose(node);
      });
      buckets_.pop_back();
    }
    size_ -= drained;
    return drained;
  }

  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (size_t position = 0; position < buckets_.size(); ++position) {
      if (position + kBucketsAhead < buckets_.size()) prefetch_nodes(position + kBucketsAhead);
      visit_bucket(position, visit);
    }
  }

  // Visits one bucket and returns the next cursor, as linear_hashing::cursor_after() defines it.
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit) const {
    if (size_ == 0) return 0;
    const size_t position = position_of(cursor);
    visit_bucket(position, visit);
    return linear_hashing::cursor_after(position, buckets_.size());
  }

  // Close to uniform. The index must not be empty.
  Node& random(Random& random) const {
    while (true) {
      std::array<Node*, 2 * Bucket::kSlots> picks{};
      size_t seen = 0;
      visit_bucket(random.below(buckets_.size()), [&](Node& node) {
        const size_t place = seen < picks.size() ? seen : random.below(seen + 1);
        if (place < picks.size()) picks[place] = &node;
        ++seen;
      });
      if (Node* pick = picks[random.below(picks.size())]) return *pick;
    }
  }

 private:
  static constexpr size_t kGrowLoad = 4;
  static constexpr size_t kBucketsAhead = 4;
  static constexpr uint64_t kPointerBits = (uint64_t{1} << 48) - 1;
  static constexpr uint64_t kTagBits = ~kPointerBits;

  static uint64_t make_slot(uint64_t hash, Node* node) {
    const auto pointer = reinterpret_cast<uint64_t>(node);
    assert(pointer <= kPointerBits);
    return (hash & kTagBits) | pointer;
  }
  static Node* node_in(uint64_t slot) {
    return reinterpret_cast<Node*>(slot & kPointerBits);  // NOLINT(performance-no-int-to-ptr)
  }

  size_t position_of(uint64_t hash) const {
    return linear_hashing::position_of(hash, buckets_.size());
  }
  Bucket& home(uint64_t hash) const { return buckets_[position_of(hash)]; }

  template <typename Visit>
  void visit_bucket(size_t position, Visit&& visit) const {
    for (const Bucket* bucket = &buckets_[position]; bucket != nullptr; bucket = bucket->overflow) {
      for (const uint64_t slot : bucket->slots) {
        if (slot == 0) return;
        visit(*node_in(slot));
      }
    }
  }

  template <typename Matches>
  uint64_t* find_slot(uint64_t hash, Matches matches) const {
    if (size_ == 0) return nullptr;
    for (Bucket* bucket = &home(hash); bucket != nullptr; bucket = bucket->overflow) {
      for (uint64_t& slot : bucket->slots) {
        if (slot == 0) return nullptr;
        if (((slot ^ hash) & kTagBits) == 0 && matches(*node_in(slot))) return &slot;
      }
    }
    return nullptr;
  }
  uint64_t* slot_of(uint64_t hash, const Node* node) const {
    return find_slot(hash, [node](const Node& candidate) { return &candidate == node; });
  }

  void prefetch_nodes(size_t position) const {
    visit_bucket(position, [](const Node& node) { prefetch_line(&node); });
  }

  void split() {
    const size_t added = buckets_.size();
    buckets_.push_back();
    if (added == 0) return;
    const size_t level = std::bit_floor(added);
    prefetch_nodes(added - level);
    buckets_.move_slots(buckets_[added - level], buckets_[added],
                        [level](uint64_t slot) { return (node_in(slot)->hash() & level) != 0; });
  }

  void merge() {
    const size_t last = buckets_.size() - 1;
    buckets_.move_slots(buckets_[last], buckets_[linear_hashing::parent_of(last)],
                        [](uint64_t) { return true; });
    buckets_.pop_back();
  }

  Buckets buckets_;
  size_t size_ = 0;
};

}  // namespace stele
