#include "server/store/records.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "common/protocol/checksum.h"
#include "common/protocol/safeguards.h"

namespace stele::server {

using protocol::Safeguard;

Records::Records(std::span<char> memory, size_t slab_bytes, uint64_t first_stamp)
    : arena_(memory, slab_bytes),
      max_inline_bytes_(std::min(arena_.slab_bytes() / 8, Entry::kMaxInlineValueBytes)),
      next_stamp_(first_stamp) {}

Entry* Records::make(std::string_view key, std::string_view value, Claim claim) {
  if (key.size() <= protocol::kMaxKeyBytes && key.size() + value.size() <= max_inline_bytes_) {
    return place(key, Entry::Kind::kInline, value, claim);
  }
  auto blob = std::make_unique<Blob>(arena_, value.size(), claim);
  blob->append(value);
  return make(key, std::move(blob), claim);
}

Entry* Records::make(std::string_view key, std::unique_ptr<Blob> blob, Claim claim) {
  return place_pointer(key, Entry::Kind::kBlob, blob.release(), claim);
}

Entry* Records::make(std::string_view key, Type type, std::unique_ptr<Object> object) {
  return place_pointer(key, static_cast<Entry::Kind>(type), object.release(), Claim::kWrite);
}

bool Records::overwrite(Entry& entry, std::string_view value) {
  const size_t key_bytes = entry.key().size();
  if (entry.kind() != Entry::Kind::kInline) return false;
  if (Entry::footprint_of(key_bytes, value.size()) != entry.footprint()) return false;
  if (entry.published() && protocol::enforced(Safeguard::kImmutableRecords)) return false;
  // A reply that is still being sent may point at the old bytes.
  if (arena_.contains(&entry) && arena_.slab_of(&entry).references() > 1) return false;
  restamp(entry);
  fill(entry, key_bytes, value);
  return true;
}

Entry* Records::move(Entry& entry, std::string_view key, Claim claim) {
  Entry* moved = entry.kind() == Entry::Kind::kInline
                     ? make(key, entry.payload(), claim)
                     : place(key, entry.kind(), entry.payload(), claim);
  moved->expires_at_ms_ = entry.expires_at_ms_;
  moved->access_ = entry.access_;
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
  return object;
}

bool Records::publishable(const Entry& entry) const {
  return arena_.contains(&entry) && heap_string_bytes_of(entry) == 0;
}

void Records::publish(Entry& entry, protocol::Grant& grant) {
  entry.published_ = 1;
  protocol::Descriptor& descriptor = grant.descriptor;
  size_t head_bytes = sizeof(Entry) + entry.key().size();
  grant.extents.clear();
  if (const Blob* blob = entry.blob()) {
    for (const Blob::Piece& piece : blob->pieces()) {
      grant.extents.push_back(arena_.publish(piece.bytes.data(), piece.bytes.size()));
    }
    descriptor.checksum = blob->checksum();
    descriptor.value_bytes = static_cast<uint32_t>(blob->size());
  } else {
    // An inline value is short, so summing it now is cheap, and values never read are never summed.
    descriptor.checksum = protocol::checksum(entry.payload());
    descriptor.value_bytes = static_cast<uint32_t>(entry.payload().size());
    head_bytes += entry.payload().size();
  }
  descriptor.head = arena_.publish(&entry, head_bytes);
  descriptor.stamp = entry.stamp_;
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

Entry* Records::place(std::string_view key, Entry::Kind kind, std::string_view payload,
                      Claim claim) {
  const size_t bytes = Entry::footprint_of(key.size(), payload.size());
  void* memory = nullptr;
  if (kind >= Entry::Kind::kInline && fits_arena(key))
    memory = arena_.allocate_record(bytes, claim);
  if (memory == nullptr) memory = ::operator new(bytes);

  auto* entry = new (memory) Entry{};
  entry->stamp_ = next_stamp_++;
  entry->expires_at_ms_ = kNoExpiry;
  entry->kind_ = static_cast<uint32_t>(kind);
  std::copy(key.begin(), key.end(), reinterpret_cast<char*>(entry + 1));
  fill(*entry, key.size(), payload);
  if (Blob* blob = entry->blob()) blob->owner = entry;

  live_bytes_ += memory_bytes(*entry);
  heap_string_bytes_ += heap_string_bytes_of(*entry);
  return entry;
}

Entry* Records::place_pointer(std::string_view key, Entry::Kind kind, const void* pointer,
                              Claim claim) {
  return place(key, kind, {reinterpret_cast<const char*>(&pointer), sizeof pointer}, claim);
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
  const size_t value_bytes = entry.kind() == Entry::Kind::kInline ? payload.size() : 0;
  entry.sizes_ = static_cast<uint32_t>(key_bytes | value_bytes << Entry::kKeyBits);
  std::copy(payload.begin(), payload.end(), reinterpret_cast<char*>(&entry + 1) + key_bytes);
}

void Records::set_stamp(Entry& entry, uint64_t stamp) {
  if (!entry.published()) {
    entry.stamp_ = stamp;
  } else if (protocol::enforced(Safeguard::kStampChanges)) {
    // Sequentially consistent, so that readers see it before any later store or reply, on Arm too.
    std::atomic_ref<uint64_t>(entry.stamp_).exchange(stamp);
  }
}

}  // namespace stele::server
