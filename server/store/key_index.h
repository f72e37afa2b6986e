// One database's keys, in the buckets of common/protocol/bucket.h. The server finds its entries
// here, and so do proxies. It owns no entry.
//
// It uses linear hashing: an insert splits one bucket at most and an erase merges two at most, so
// resizing never pauses. Keys that find no slot are kept in a private list beside their bucket.
//
// Every change opens its buckets first, and they stay open until seal_opened() or seal_some().
// A bucket that is dropped is never sealed again. A visitor must not change the index.
#pragma once

#include <array>
#include <deque>
#include <span>
#include <vector>

#include "common/base/bit_tree.h"
#include "common/base/linear_hashing.h"
#include "common/base/prefetch.h"
#include "server/records/records.h"
#include "server/store/bucket_array.h"
#include "server/store/uncommitted.h"

namespace stele::server {

class KeyIndex {
 public:
  using Slot = protocol::Slot;

  static constexpr size_t kEmptyBytes = sizeof(protocol::Bucket);

  // `records` must outlive it. Only tests use fewer slots than a bucket has.
  KeyIndex(Records& records, size_t bucket_slots);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t memory_bytes() const;

  // `matches(const Entry&)` decides among the entries that have the hash's tag.
  template <typename Matches>
  Entry* find(uint64_t hash, Matches matches) const {
    const Slot* slot = find_slot(hash, matches);
    return slot == nullptr ? nullptr : entry_in(*slot);
  }
  bool contains(uint64_t hash, const Entry* entry) const { return slot_of(hash, entry) != nullptr; }
  // A batch hides its cache misses by calling the first for every key, then the second.
  void prefetch_bucket(uint64_t hash) const;
  void prefetch_entry(uint64_t hash) const {
    prefetch_line(find(hash, [](const Entry&) { return true; }));
  }

  // Before an entry that is in the index is changed where it lies, or destroyed.
  void open_for(uint64_t hash) { open(position_of(hash)); }
  // No entry with its key may be present.
  void insert(uint64_t hash, Entry* entry);
  // `present` is not looked at, and may be `entry`.
  void replace(uint64_t hash, const Entry* present, Entry* entry);
  void erase(uint64_t hash, const Entry* present);
  // If the entry has found no slot, it changes places with another that has.
  void promote(uint64_t hash, const Entry* present, Random& random);

  // Takes the last bucket away, passing each of its entries to `dispose(Entry&)`. What is left can
  // be drained or visited, but not searched.
  template <typename Dispose>
  void drain_bucket(Dispose&& dispose) {
    const size_t last = buckets_.size() - 1;
    if (last >= kBucketsAhead) prefetch_entries(last - kBucketsAhead);
    visit_bucket(last, [&](Entry& entry) {
      --size_;
      dispose(entry);
    });
    take_slots(last);
    buckets_.pop_back();
  }

  size_t bucket_count() const { return buckets_.size(); }
  // The first bucket with an entry that expires, going round from `position`. There must be one.
  size_t next_expiring_bucket(size_t position) const;

  // Calls `visit(Entry&)`. Those that do not expire can be passed over without a cache miss.
  template <typename Visit>
  void visit_bucket(size_t position, Visit&& visit, bool expiring_only = false) const {
    any_slot(position, [&](Slot slot) {
      if (!expiring_only || slot.expires()) visit(*entry_in(slot));
      return false;
    });
  }

  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (size_t position = 0; position < buckets_.size(); ++position) {
      if (position + kBucketsAhead < buckets_.size()) prefetch_entries(position + kBucketsAhead);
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

  // The same for up to kBucketsAtOnce buckets, whose cache misses overlap. It stops sooner once
  // `is_enough()`. No key comes twice in a scan, however the index shrinks on the way.
  static constexpr size_t kBucketsAtOnce = 16;
  template <typename Visit, typename IsEnough>
  uint64_t scan_some(uint64_t cursor, Visit&& visit, IsEnough&& is_enough) const {
    if (size_ == 0) return 0;
    std::array<size_t, kBucketsAtOnce> batch{};
    for (const size_t position : prefetch_from(cursor, batch)) {
      const bool merged = position != cursor;
      visit_bucket(position, [&](Entry& entry) {
        if (!merged || !linear_hashing::has_passed(cursor, entry.hash())) visit(entry);
      });
      cursor = linear_hashing::cursor_after(position, buckets_.size());
      if (is_enough()) break;
    }
    return cursor;
  }

  // Close to uniform. The index must not be empty.
  Entry& random(Random& random) const;

  // The rest is for Exposure, which says when buckets may be sealed.

  // From now on it notes its changes there, and seals no bucket that is covered.
  void hold_back(Uncommitted* uncommitted) { uncommitted_ = uncommitted; }
  void note_change(uint64_t hash) { uncommitted_->note_bucket(position_of(hash)); }
  bool is_committed(uint64_t hash) const {
    return uncommitted_ == nullptr ||
           !uncommitted_->covers(buckets_.size() == 0 ? 0 : position_of(hash));
  }

  // An open bucket is either one of a few that were opened lately, or waits for seal_some().
  bool has_opened() const { return !opened_.empty(); }
  bool has_unsealed() const { return unsealed_from_ != kNone; }
  void seal_opened(int db);
  // Leaves those to seal_some() as well.
  void leave_open();
  // An index with no bucket is given one, which can show that keys are missing.
  void seal_some(int db, size_t buckets);

  // Opens the next kBucketsAtOnce buckets of a scan, restamps their entries, and returns the
  // cursor.
  uint64_t revoke(uint64_t cursor);

  BucketArray& buckets() { return buckets_; }

 private:
  static constexpr size_t kNone = SIZE_MAX;
  static constexpr size_t kBucketsAhead = 2;

  Slot slot_for(uint64_t hash, const Entry* entry) const;
  Entry* entry_in(Slot slot) const {
    if (slot.form() == Slot::Form::kAsk) {
      return reinterpret_cast<Entry*>(slot.address());  // NOLINT(performance-no-int-to-ptr)
    }
    return reinterpret_cast<Entry*>(arena_.base() + slot.offset());
  }
  size_t position_of(uint64_t hash) const {
    return linear_hashing::position_of(hash, buckets_.size());
  }

  // The first of the bucket's slots, and then of its overflow, that passes `test(Slot)`.
  template <typename Test>
  const Slot* any_slot(size_t position, Test&& test) const {
    const protocol::Bucket& bucket = buckets_[position];
    for (const Slot& slot : bucket.slots) {
      if (slot.empty()) break;
      if (test(slot)) return &slot;
    }
    if (bucket.overflow == 0) return nullptr;
    for (const Slot& slot : overflows_[bucket.overflow - 1]) {
      if (test(slot)) return &slot;
    }
    return nullptr;
  }
  template <typename Matches>
  const Slot* find_slot(uint64_t hash, Matches matches) const {
    if (size_ == 0) return nullptr;
    const size_t position = position_of(hash);
    prefetch_line(&buckets_[position].slots.back());
    return any_slot(position, [&, tag = Slot::tag_of(hash)](Slot slot) {
      return slot.tag() == tag && matches(*entry_in(slot));
    });
  }
  Slot* slot_of(uint64_t hash, const Entry* entry) const {
    const auto is_it = [entry](const Entry& candidate) { return &candidate == entry; };
    return const_cast<Slot*>(find_slot(hash, is_it));
  }
  void prefetch_entries(size_t position) const {
    visit_bucket(position, [](const Entry& entry) { prefetch_line(&entry); });
  }
  // Gives the positions of a scan's next buckets, as far as its end.
  std::span<const size_t> prefetch_from(uint64_t cursor, std::span<size_t> positions) const;

  void open(size_t position);
  void note_open(size_t position);
  bool must_stay_open(size_t position) const {
    return uncommitted_ != nullptr && uncommitted_->covers(position);
  }
  void seal(size_t position, int db);

  void add_slot(size_t position, Slot slot);
  Slot pop_slot(protocol::Bucket& bucket);
  // Empties the bucket. The result lasts until the next call.
  std::span<const Slot> take_slots(size_t position);
  void review_filter(protocol::Bucket& bucket);
  void review_expiry(size_t position);
  size_t capacity(size_t buckets) const;
  void split();
  void merge();

  Records& records_;
  Arena& arena_;
  size_t bucket_slots_;
  BucketArray buckets_;
  size_t size_ = 0;
  BitTree expiring_buckets_;

  // Bucket::overflow counts these from one.
  std::deque<std::vector<Slot>> overflows_;
  std::vector<uint32_t> unused_overflows_;
  size_t overflowed_keys_ = 0;
  std::vector<Slot> taken_;

  std::vector<size_t> opened_;  // all below `unsealed_from_`; some may have been dropped since
  size_t unsealed_from_ = 0;
  Uncommitted* uncommitted_ = nullptr;
};

}  // namespace stele::server
