// A hash index of nodes that someone else owns.
//
// It uses linear hashing: an insert splits one bucket at most and an erase merges two at most, so
// resizing never pauses and never holds two tables. A slot is a 48-bit pointer, 15 bits of the hash
// and one mark bit for the owner's use. A look-up reads one cache line, then the node.
//
// Node needs `uint64_t hash() const`. Not thread-safe. A visitor must not change the index.
#pragma once

#include <cassert>
#include <type_traits>
#include <variant>

#include "common/base/bit_tree.h"
#include "common/base/buckets.h"
#include "common/base/hash.h"

namespace stele {

// An index that uses marks also keeps a bit for each bucket, to find them however rare they are.
enum class Marks : uint8_t { kUnused, kUsed };

template <typename Node, Marks kMarks = Marks::kUnused>
class HashIndex {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t memory_bytes() const {
    return buckets_.memory_bytes() + (kUsesMarks ? buckets_.size() / 8 : 0);
  }

  // `matches(const Node&)` decides among the nodes whose slots fit the hash.
  template <typename Matches>
  Node* find(uint64_t hash, Matches matches) const {
    const uint64_t* slot = find_slot(hash, matches);
    return slot == nullptr ? nullptr : node_in(*slot);
  }

  bool contains(uint64_t hash, const Node* node) const { return slot_of(hash, node) != nullptr; }

  // A batch hides its cache misses by calling the first for every key, then the second.
  void prefetch_bucket(uint64_t hash) const {
    if (size_ > 0) __builtin_prefetch(&home(hash));
  }
  void prefetch_node(uint64_t hash) const {
    __builtin_prefetch(find(hash, [](const Node&) { return true; }));
  }

  // No equal node may be present.
  void insert(uint64_t hash, Node* node, bool marked = false) {
    if (++size_ > kGrowLoad * buckets_.size()) split();
    buckets_.add_slot(home(hash), make_slot(hash, node, marked));
    if (marked) review_marks(position_of(hash));
  }

  void replace(uint64_t hash, const Node* present, Node* node, bool marked = false) {
    uint64_t& slot = *slot_of(hash, present);
    const bool was_marked = (slot & kMark) != 0;
    slot = make_slot(hash, node, marked);
    if (marked != was_marked) review_marks(position_of(hash));
  }

  void erase(uint64_t hash, const Node* present) {
    uint64_t& slot = *slot_of(hash, present);
    const bool was_marked = (slot & kMark) != 0;
    buckets_.remove_slot(home(hash), slot);
    if (was_marked) review_marks(position_of(hash));
    if (--size_ == 0) return clear();
    for (int i = 0; i < 2 && buckets_.size() > size_; ++i) merge();
  }

  void clear() {
    buckets_.clear();
    marked_buckets_ = {};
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

  size_t bucket_count() const { return buckets_.size(); }

  // The first bucket with a marked node, going round from `position`. There must be one.
  size_t next_marked_bucket(size_t position) const {
    const size_t found = marked_buckets_.next(position);
    assert(marked_buckets_.next(0) < buckets_.size());
    return found != BitTree::kNone ? found : marked_buckets_.next(0);
  }

  // Calls `visit(Node&)` for a bucket's nodes. Unmarked ones can be passed over without a miss.
  template <typename Visit>
  void visit_bucket(size_t position, Visit&& visit, bool marked_only = false) const {
    for (const Bucket* bucket = &buckets_[position]; bucket != nullptr; bucket = bucket->overflow) {
      for (const uint64_t slot : bucket->slots) {
        if (slot == 0) return;
        if (!marked_only || (slot & kMark) != 0) visit(*node_in(slot));
      }
    }
  }

  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (size_t position = 0; position < buckets_.size(); ++position) {
      if (position + kBucketsAhead < buckets_.size()) prefetch_nodes(position + kBucketsAhead);
      visit_bucket(position, visit);
    }
  }

  // Visits one bucket and returns the next cursor. Going from zero back to zero visits every node
  // that was present throughout, however the index is resized on the way: the cursor counts with
  // its bits reversed, and in that order a bucket's two halves are neighbours.
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit) const {
    if (size_ == 0) return 0;
    const size_t position = position_of(cursor);
    visit_bucket(position, visit);
    return cursor_after(position);
  }

  // As up to kScanBatch calls of scan(), but their cache misses overlap.
  static constexpr size_t kScanBatch = 32;
  template <typename Visit>
  uint64_t scan_batch(uint64_t cursor, Visit&& visit) const {
    if (size_ == 0) return 0;
    std::array<size_t, kScanBatch> positions{};
    size_t count = 0;
    do {
      positions[count] = position_of(cursor);
      __builtin_prefetch(&buckets_[positions[count]]);
      cursor = cursor_after(positions[count++]);
    } while (cursor != 0 && count < kScanBatch);
    for (size_t i = 0; i < count; ++i) prefetch_nodes(positions[i]);
    for (size_t i = 0; i < count; ++i) visit_bucket(positions[i], visit);
    return cursor;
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
  static constexpr bool kUsesMarks = kMarks == Marks::kUsed;
  static constexpr size_t kGrowLoad = 4;
  static constexpr size_t kBucketsAhead = 4;
  static constexpr uint64_t kMark = uint64_t{1} << 48;
  static constexpr uint64_t kPointerBits = kMark - 1;
  static constexpr uint64_t kTagBits = ~(kMark | kPointerBits);

  static uint64_t make_slot(uint64_t hash, Node* node, bool marked) {
    const auto pointer = reinterpret_cast<uint64_t>(node);
    assert(pointer <= kPointerBits && (kUsesMarks || !marked));
    return (hash & kTagBits) | (marked ? kMark : 0) | pointer;
  }
  static Node* node_in(uint64_t slot) {
    return reinterpret_cast<Node*>(slot & kPointerBits);  // NOLINT(performance-no-int-to-ptr)
  }

  size_t position_of(uint64_t hash) const {
    const size_t level = std::bit_floor(buckets_.size());
    const size_t position = hash & (2 * level - 1);
    return position < buckets_.size() ? position : position - level;
  }
  Bucket& home(uint64_t hash) const { return buckets_[position_of(hash)]; }

  uint64_t cursor_after(size_t position) const {
    const size_t level = std::bit_floor(buckets_.size());
    const bool was_split = position >= level || position + level < buckets_.size();
    uint64_t cursor = position;
    for (uint64_t bit = was_split ? level : level / 2; bit != 0; bit /= 2) {
      cursor ^= bit;
      if ((cursor & bit) != 0) break;
    }
    return cursor;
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
    visit_bucket(position, [](const Node& node) { __builtin_prefetch(&node); });
  }

  void review_marks([[maybe_unused]] size_t position) {
    if constexpr (kUsesMarks) {
      bool any = false;
      const auto note = [&any](const Node&) { any = true; };
      visit_bucket(position, note, /*marked_only=*/true);
      any ? marked_buckets_.insert(position) : marked_buckets_.erase(position);
    }
  }

  template <typename Predicate>
  void move_slots(size_t from, size_t to, Predicate moves) {
    buckets_.move_slots(buckets_[from], buckets_[to], moves);
    if constexpr (kUsesMarks) {
      if (!marked_buckets_.contains(from)) return;
      review_marks(from);
      review_marks(to);
    }
  }

  void split() {
    const size_t added = buckets_.size();
    buckets_.push_back();
    if (added == 0) return;
    const size_t level = std::bit_floor(added);
    prefetch_nodes(added - level);
    move_slots(added - level, added,
               [level](uint64_t slot) { return (node_in(slot)->hash() & level) != 0; });
  }

  void merge() {
    const size_t last = buckets_.size() - 1;
    move_slots(last, last - std::bit_floor(last), [](uint64_t) { return true; });
    buckets_.pop_back();
  }

  Buckets buckets_;
  size_t size_ = 0;
  [[no_unique_address]] std::conditional_t<kUsesMarks, BitTree, std::monostate> marked_buckets_;
};

}  // namespace stele
