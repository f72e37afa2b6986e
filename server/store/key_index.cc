#include "server/store/key_index.h"

#include <algorithm>
#include <atomic>

#include "common/protocol/safeguards.h"

namespace stele::server {
namespace {

// An update that opens more leaves them to be sealed in the background.
constexpr size_t kMaxOpenedBuckets = 4096;
// Many updates' buckets wait together for the replicas.
constexpr size_t kMaxUncommittedBuckets = 8 * kMaxOpenedBuckets;
// A list's share of the table of lists, and of its own allocation.
constexpr size_t kOverflowedKeyBytes = 24;

void store_word(uint64_t& word, uint64_t value) {
  std::atomic_ref<uint64_t>(word).store(value, std::memory_order_relaxed);
}

}  // namespace

using protocol::Bucket;
using protocol::enforced;
using protocol::Safeguard;

KeyIndex::KeyIndex(Records& records, size_t bucket_slots)
    : records_(records), arena_(records.arena()), bucket_slots_(bucket_slots), buckets_(arena_) {
  assert(bucket_slots > 0 && bucket_slots <= Bucket::kSlots);
}

size_t KeyIndex::memory_bytes() const {
  return std::max(buckets_.size() * sizeof(Bucket), kEmptyBytes) + buckets_.size() / 8 +
         overflowed_keys_ * kOverflowedKeyBytes;
}

void KeyIndex::prefetch_bucket(uint64_t hash) const {
  if (size_ == 0) return;
  const Bucket& bucket = buckets_[position_of(hash)];
  prefetch_line(&bucket);
  prefetch_line(&bucket.slots.back());
}

void KeyIndex::insert(uint64_t hash, Entry* entry) {
  if (++size_ > capacity(buckets_.size())) split();
  const size_t position = position_of(hash);
  open(position);
  add_slot(position, slot_for(hash, entry));
  if (entry->expires()) expiring_buckets_.insert(position);
}

void KeyIndex::replace(uint64_t hash, const Entry* present, Entry* entry) {
  open_for(hash);
  const Slot old = std::exchange(*slot_of(hash, present), slot_for(hash, entry));
  if (old.expires() != entry->expires()) review_expiry(position_of(hash));
}

void KeyIndex::erase(uint64_t hash, const Entry* present) {
  const size_t position = position_of(hash);
  open(position);
  const Slot gone = *slot_of(hash, present);
  Bucket& bucket = buckets_[position];
  // The last slot fills the hole.
  if (const Slot last = pop_slot(bucket); entry_in(last) != present) *slot_of(hash, present) = last;
  review_filter(bucket);
  if (gone.expires()) review_expiry(position);
  --size_;
  for (int i = 0; i < 2 && buckets_.size() > 1 && 2 * size_ <= capacity(buckets_.size() - 1); ++i) {
    merge();
  }
}

void KeyIndex::promote(uint64_t hash, const Entry* present, Random& random) {
  Bucket& bucket = buckets_[position_of(hash)];
  if (bucket.overflow == 0) return;
  for (Slot& slot : overflows_[bucket.overflow - 1]) {
    if (entry_in(slot) != present) continue;
    open_for(hash);
    std::swap(slot, bucket.slots[random.below(bucket_slots_)]);
    return review_filter(bucket);
  }
}

size_t KeyIndex::next_expiring_bucket(size_t position) const {
  const size_t found = expiring_buckets_.next(position);
  assert(expiring_buckets_.next(0) < buckets_.size());
  return found != BitTree::kNone ? found : expiring_buckets_.next(0);
}

Entry& KeyIndex::random(Random& random) const {
  assert(!empty());
  while (true) {
    const size_t position = random.below(buckets_.size());
    size_t keys = 0;
    visit_bucket(position, [&keys](const Entry&) { ++keys; });
    // A place beyond the keys is a blank, so that those of a thin bucket are no likelier.
    size_t place = random.below(std::max(keys, Bucket::kSlots + 3));
    if (const Slot* slot = any_slot(position, [&place](Slot) { return place-- == 0; })) {
      return *entry_in(*slot);
    }
  }
}

void KeyIndex::seal_opened(int db) {
  std::erase_if(opened_, [&](size_t position) {
    if (position >= buckets_.size()) return true;
    if (must_stay_open(position)) return false;
    seal(position, db);
    return true;
  });
}

void KeyIndex::leave_open() {
  opened_.clear();
  unsealed_from_ = 0;
}

void KeyIndex::seal_some(int db, size_t buckets) {
  if (!has_unsealed()) return;
  if (buckets_.size() == 0) buckets_.push_back();
  for (; buckets > 0 && unsealed_from_ < buckets_.size(); --buckets) {
    const size_t position = unsealed_from_++;
    if (!must_stay_open(position)) {
      seal(position, db);
    } else if (buckets_[position].version == protocol::kOpenVersion) {
      note_open(position);
    }
  }
  if (unsealed_from_ >= buckets_.size()) unsealed_from_ = kNone;
}

uint64_t KeyIndex::revoke(uint64_t cursor) {
  if (buckets_.size() == 0) return 0;
  leave_open();
  std::array<size_t, kBucketsAtOnce> batch{};
  const std::span<const size_t> positions = prefetch_from(cursor, batch);
  for (const size_t position : positions) {
    if (enforced(Safeguard::kRevocationOpensBuckets)) open(position);
    visit_bucket(position, [this](Entry& entry) { records_.restamp(entry); });
  }
  return linear_hashing::cursor_after(positions.back(), buckets_.size());
}

std::span<const size_t> KeyIndex::prefetch_from(uint64_t cursor,
                                                std::span<size_t> positions) const {
  size_t count = 0;
  do {
    positions[count] = position_of(cursor);
    prefetch_bucket(cursor);
    cursor = linear_hashing::cursor_after(positions[count++], buckets_.size());
  } while (cursor != 0 && count < positions.size());
  for (const size_t position : positions.first(count)) prefetch_entries(position);
  return positions.first(count);
}

KeyIndex::Slot KeyIndex::slot_for(uint64_t hash, const Entry* entry) const {
  if (!arena_.contains(entry) || arena_.offset_of(entry) > Slot::kMaxOffset) {
    const Slot slot = Slot::ask(hash, entry->expires(), reinterpret_cast<uintptr_t>(entry));
    assert(entry_in(slot) == entry);
    return slot;
  }
  Slot::Form form = has_readable_payload(entry->kind()) ? Slot::Form::kWhole : Slot::Form::kHead;
  if (entry->kind() == Entry::Kind::kListedBlob) form = Slot::Form::kListed;
  assert(entry->footprint() <= protocol::kMaxRecordBytes);
  return Slot::shown(hash, entry->expires(), form, arena_.offset_of(entry), entry->footprint());
}

void KeyIndex::open(size_t position) {
  if (uncommitted_ != nullptr) uncommitted_->note_bucket(position);
  Bucket& bucket = buckets_[position];
  if (bucket.version == protocol::kOpenVersion) return;
  if (enforced(Safeguard::kOpenFirst)) store_word(bucket.version, protocol::kOpenVersion);
  // Readers see that before any of the changes that follow, on Arm too.
  std::atomic_thread_fence(std::memory_order_release);
  note_open(position);
}

void KeyIndex::note_open(size_t position) {
  const size_t bound = uncommitted_ != nullptr ? kMaxUncommittedBuckets : kMaxOpenedBuckets;
  if (opened_.size() == bound) leave_open();
  if (position < unsealed_from_) opened_.push_back(position);
}

void KeyIndex::seal(size_t position, int db) {
  Bucket& bucket = buckets_[position];
  if (bucket.version != protocol::kOpenVersion && enforced(Safeguard::kOpenFirst)) return;
  bucket.db = db;
  bucket.depth = linear_hashing::depth_of(position, buckets_.size());
  const uint64_t version = records_.new_stamp();
  store_word(bucket.checksum, protocol::bucket_checksum(bucket, version, position, hash_seed()));
  // Readers see all that the update did, its dead stamps too, before any version.
  std::atomic_thread_fence(std::memory_order_release);
  store_word(bucket.version, version);
}

void KeyIndex::add_slot(size_t position, Slot slot) {
  Bucket& bucket = buckets_[position];
  if (bucket.slots[bucket_slots_ - 1].empty()) {
    *std::ranges::find_if(bucket.slots, &Slot::empty) = slot;
    return;
  }
  if (bucket.overflow == 0) {
    if (unused_overflows_.empty()) {
      overflows_.emplace_back();
      unused_overflows_.push_back(overflows_.size());
    }
    bucket.overflow = unused_overflows_.back();
    unused_overflows_.pop_back();
  }
  overflows_[bucket.overflow - 1].push_back(slot);
  bucket.filter |= Bucket::filter_bit(slot.tag());
  ++overflowed_keys_;
}

// The filter is left as it was.
KeyIndex::Slot KeyIndex::pop_slot(Bucket& bucket) {
  if (bucket.overflow == 0) {
    return std::exchange(*(std::ranges::find_if(bucket.slots, &Slot::empty) - 1), {});
  }
  std::vector<Slot>& overflow = overflows_[bucket.overflow - 1];
  const Slot last = overflow.back();
  overflow.pop_back();
  --overflowed_keys_;
  if (overflow.empty()) {
    overflow.shrink_to_fit();
    unused_overflows_.push_back(std::exchange(bucket.overflow, 0));
  }
  return last;
}

std::span<const KeyIndex::Slot> KeyIndex::take_slots(size_t position) {
  Bucket& bucket = buckets_[position];
  taken_.assign(bucket.slots.begin(), std::ranges::find_if(bucket.slots, &Slot::empty));
  while (bucket.overflow != 0) taken_.push_back(pop_slot(bucket));
  bucket.slots = {};
  bucket.filter = 0;
  return taken_;
}

void KeyIndex::review_filter(Bucket& bucket) {
  bucket.filter = 0;
  if (bucket.overflow == 0) return;
  for (const Slot slot : overflows_[bucket.overflow - 1]) {
    bucket.filter |= Bucket::filter_bit(slot.tag());
  }
}

void KeyIndex::review_expiry(size_t position) {
  const bool any = any_slot(position, [](Slot slot) { return slot.expires(); }) != nullptr;
  any ? expiring_buckets_.insert(position) : expiring_buckets_.erase(position);
}

// The buckets that a round of splits has yet to reach hold twice the keys of the others. So a round
// waits until they hold 9, and is over before they hold 12: few overflow, and little is empty.
size_t KeyIndex::capacity(size_t buckets) const {
  return (6 * std::bit_floor(buckets) + 3 * buckets) * bucket_slots_ / Bucket::kSlots;
}

void KeyIndex::split() {
  const size_t added = buckets_.size();
  buckets_.push_back();
  if (uncommitted_ != nullptr) uncommitted_->note_bucket(added);
  note_open(added);
  if (added == 0) return;
  const size_t parent = linear_hashing::parent_of(added);
  open(parent);
  prefetch_entries(parent);
  for (const Slot slot : take_slots(parent)) add_slot(position_of(entry_in(slot)->hash()), slot);
  if (!expiring_buckets_.contains(parent)) return;
  review_expiry(parent);
  review_expiry(added);
}

void KeyIndex::merge() {
  const size_t last = buckets_.size() - 1;
  const size_t parent = linear_hashing::parent_of(last);
  open(parent);
  open(last);
  for (const Slot slot : take_slots(last)) add_slot(parent, slot);
  if (!enforced(Safeguard::kDroppedBucketsStayOpen)) seal(last, buckets_[parent].db);
  buckets_.pop_back();
  if (!expiring_buckets_.contains(last)) return;
  expiring_buckets_.erase(last);
  expiring_buckets_.insert(parent);
}

}  // namespace stele::server
