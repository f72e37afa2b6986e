#include "server/records/records.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "common/protocol/checksum.h"
#include "common/protocol/safeguards.h"

namespace stele::server {
namespace {

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

using protocol::Safeguard;

Records::Records(std::span<char> memory, size_t slab_bytes, uint64_t first_stamp)
    : arena_(memory, slab_bytes),
      max_inline_bytes_(arena_.slab_bytes() / 8),
      next_stamp_(first_stamp & ~uint64_t{1}) {}

Entry* Records::make(std::string_view key, std::string_view value, Claim claim) {
  if (fits_inline(key, value)) return place(key, Entry::Kind::kInline, value, claim);
  auto blob = std::make_unique<Blob>(arena_, value.size(), claim);
  blob->append(value);
  return make(key, std::move(blob), claim);
}

Entry* Records::make(std::string_view key, std::unique_ptr<Blob> blob, Claim claim) {
  return place_blob(key, blob.release(), claim);
}

Entry* Records::make(std::string_view key, Type type, std::unique_ptr<Object> object) {
  return place_pointer(key, static_cast<Entry::Kind>(type), object.release(), Claim::kWrite);
}

Entry* Records::make_packed(std::string_view key, const Editable& hash, Claim claim) {
  assert(can_pack(key, hash));
  return place(key, Entry::Kind::kPackedHash, hash.payload(scratch_), claim);
}

bool Records::can_pack(std::string_view key, const Editable& hash) const {
  return hash.text_bytes() < protocol::kLargeValueBytes && fits_record(key, hash.payload_bytes());
}

Entry* Records::copy(const Entry& entry, std::string_view key, Claim claim) {
  if (entry.kind() == Entry::Kind::kInline) return make(key, entry.payload(), claim);
  assert(entry.kind() == Entry::Kind::kPackedHash && fits_record(key, entry.payload().size()));
  return place(key, entry.kind(), entry.payload(), claim);
}

bool Records::overwrite(Entry& entry, std::string_view value) {
  const size_t key_bytes = entry.key().size();
  if (entry.kind() != Entry::Kind::kInline || !fits_inline(entry.key(), value)) return false;
  if (Entry::footprint_of(entry.kind(), key_bytes, value.size()) != entry.footprint()) return false;
  if (arena_.contains(&entry)) {
    if (arena_.exposed() && protocol::enforced(Safeguard::kImmutableRecords)) return false;
    // A reply that is still being sent may point at the old bytes.
    if (arena_.slab_of(&entry).references() > 1) return false;
  }
  restamp(entry);
  fill(entry, key_bytes, value);
  return true;
}

Entry* Records::move(Entry& entry, std::string_view key, Claim claim) {
  Entry* moved = nullptr;
  if (Blob* blob = entry.blob()) {
    moved = place_blob(key, blob, claim);
  } else if (const Object* object = entry.object()) {
    moved = place_pointer(key, entry.kind(), object, claim);
  } else {
    moved = copy(entry, key, claim);
  }
  moved->set_expiry(entry.expires_at_ms());
  moved->set_access(entry.access());
  unplace(entry);
  return moved;
}

size_t Records::move_pieces(Entry& entry, const Slab* slab, Claim claim) {
  restamp(entry);
  heap_string_bytes_ -= heap_string_bytes_of(entry);
  const size_t moved = entry.blob()->move_out_of(slab, claim);
  heap_string_bytes_ += heap_string_bytes_of(entry);
  return moved;
}

std::unique_ptr<Object> Records::destroy(Entry& entry) {
  const std::unique_ptr<Blob> blob(entry.blob());
  std::unique_ptr<Object> object(entry.object());
  unplace(entry);
  if (object && borrower_ != nullptr) borrower_->take_over(object);
  return object;
}

bool Records::describable(const Entry& entry) const {
  return entry.object() == nullptr && heap_string_bytes_of(entry) == 0;
}

void Records::describe(const Entry& entry, protocol::Grant& grant) {
  assert(arena_.exposed() && describable(entry));
  protocol::Descriptor& descriptor = grant.descriptor;
  size_t head_bytes = sizeof(Entry) + entry.key().size();
  grant.extents.clear();
  if (const Blob* blob = entry.blob()) {
    for (const Blob::Piece& piece : blob->pieces()) {
      grant.extents.push_back(arena_.extent_of(piece.bytes.data(), piece.bytes.size()));
    }
    descriptor.checksum = blob->checksum();
    descriptor.value_bytes = static_cast<uint32_t>(blob->size());
  } else {
    // The record keeps only half of it.
    descriptor.checksum = protocol::checksum(entry.payload());
    descriptor.value_bytes = static_cast<uint32_t>(entry.payload().size());
    head_bytes += entry.payload().size();
  }
  descriptor.head = arena_.extent_of(&entry, head_bytes);
  descriptor.stamp = entry.stamp();
  descriptor.extent_count = static_cast<uint32_t>(grant.extents.size());
}

bool Records::fits_arena(std::string_view key) const {
  return key.size() <= std::min(protocol::kMaxKeyBytes, max_inline_bytes_);
}

size_t Records::memory_bytes(const Entry& entry) {
  if (const Blob* blob = entry.blob()) return entry.footprint() + sizeof(Blob) + blob->size();
  if (const Object* object = entry.object()) return entry.footprint() + object->memory_bytes();
  return entry.footprint();
}

bool Records::fits_inline(std::string_view key, std::string_view value) const {
  return value.size() < protocol::kLargeValueBytes && key.size() <= protocol::kMaxKeyBytes &&
         key.size() + value.size() <= max_inline_bytes_;
}

// Hashes and lists of extents cannot be cut up, so they may take more of a slab than a string.
bool Records::fits_record(std::string_view key, size_t payload_bytes) const {
  return fits_arena(key) && Entry::footprint_of(Entry::Kind::kInline, key.size(), payload_bytes) <=
                                std::min(arena_.slab_bytes() / 2, protocol::kMaxRecordBytes);
}

Entry* Records::place(std::string_view key, Entry::Kind kind, std::string_view payload,
                      Claim claim) {
  const size_t bytes = Entry::footprint_of(kind, key.size(), payload.size());
  void* memory = fits_arena(key) ? arena_.allocate_record(bytes, claim) : nullptr;
  if (memory == nullptr) memory = ::operator new(bytes);

  auto* entry = new (memory) Entry;
  entry->header_ = {
      .stamp = new_stamp(), .deadline_ms = kNoExpiry, .kind_bits = static_cast<uint32_t>(kind)};
  std::copy(key.begin(), key.end(), reinterpret_cast<char*>(entry + 1));
  fill(*entry, key.size(), payload);
  if (Blob* blob = entry->blob()) blob->owner = entry;

  live_bytes_ += memory_bytes(*entry);
  heap_string_bytes_ += heap_string_bytes_of(*entry);
  return entry;
}

Entry* Records::place_pointer(std::string_view key, Entry::Kind kind, const void* pointer,
                              Claim claim) {
  return place(key, kind, bytes_of(pointer), claim);
}

Entry* Records::place_blob(std::string_view key, Blob* blob, Claim claim) {
  const size_t extents = blob->pieces().size();
  if (!blob->wholly_in_arena() || extents == 0 ||
      !fits_record(key, protocol::kExtentListOffset + extents * sizeof(protocol::Extent))) {
    return place_pointer(key, Entry::Kind::kBlob, blob, claim);
  }
  scratch_.assign(bytes_of<const void*>(blob)).append(bytes_of(blob->checksum()));
  for (const Blob::Piece& piece : blob->pieces()) {
    scratch_ += bytes_of(arena_.extent_of(piece.bytes.data(), piece.bytes.size()));
  }
  return place(key, Entry::Kind::kListedBlob, scratch_, claim);
}

void Records::unplace(Entry& entry) {
  live_bytes_ -= memory_bytes(entry);
  heap_string_bytes_ -= heap_string_bytes_of(entry);
  if (!arena_.contains(&entry)) return ::operator delete(&entry);
  set_stamp(entry, protocol::kDeadStamp);
  arena_.release(reinterpret_cast<const char*>(&entry), entry.footprint());
}

size_t Records::heap_string_bytes_of(const Entry& entry) const {
  if (entry.kind() < Entry::Kind::kInline) return 0;
  const Blob* blob = entry.blob();
  return (arena_.contains(&entry) ? 0 : entry.footprint()) +
         (blob != nullptr ? blob->heap_bytes() : 0);
}

void Records::fill(Entry& entry, size_t key_bytes, std::string_view payload) {
  char* end =
      std::copy(payload.begin(), payload.end(), reinterpret_cast<char*>(&entry + 1) + key_bytes);
  entry.header_.sizes = static_cast<uint32_t>(key_bytes);
  if (!has_readable_payload(entry.kind())) return;
  assert(key_bytes <= protocol::kMaxKeyBytes);
  entry.header_.sizes |= static_cast<uint32_t>(payload.size()) << protocol::kKeyLengthBits;
  const uint64_t checksum = protocol::checksum(payload);
  std::memcpy(end, &checksum, protocol::kRecordChecksumBytes);
}

void Records::set_stamp(Entry& entry, uint64_t stamp) {
  if (arena_.exposed() && !protocol::enforced(Safeguard::kStampChanges)) return;
  std::atomic_ref<uint64_t>(entry.header_.stamp).store(stamp, std::memory_order_relaxed);
  // Readers see it before any later store, and so before any reply, on Arm too.
  std::atomic_thread_fence(std::memory_order_release);
}

}  // namespace stele::server
