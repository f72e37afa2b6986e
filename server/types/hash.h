// A hash. It keeps the order of insertion for as long as Redis does with its default settings.
//
// Most hashes are packed into their records, where proxies can read them. A Hash is one that is
// being edited or is too large for that, and a HashView reads either.
#pragma once

#include "server/records/entry.h"
#include "server/types/allocation.h"
#include "server/types/field_map.h"

namespace stele::server {

class HashView;

class Hash final : public Editable, public FieldMap {
 public:
  using View = HashView;

  static constexpr Type kType = Type::kHash;
  static constexpr size_t kMaxPackedFields = 512;

  // From the payload of a record.
  explicit Hash(std::string_view packed_hash = {});

  size_t memory_bytes() const override { return allocation_bytes(sizeof(Hash)) + heap_bytes(); }
  bool empty() const override { return size() == 0; }
  std::unique_ptr<Object> clone() const override { return std::make_unique<Hash>(*this); }
  std::string_view encoding() const override { return packed() ? "listpack" : "hashtable"; }
  size_t shed(size_t blocks) override { return shed_fields(blocks); }

  size_t text_bytes() const override { return field_bytes(); }
  size_t payload_bytes() const override {
    return protocol::PackedHash::bytes_for(size(), field_bytes());
  }
  // The fields keep their order, so HKEYS and HVALS agree whenever it is packed.
  std::string_view payload(std::string& scratch) const override;
};

// Valid as long as the entry. Its methods are those of FieldMap.
class HashView {
 public:
  // A null entry has no fields.
  explicit HashView(const Entry* entry);

  size_t size() const { return heap_ != nullptr ? heap_->size() : packed_.size(); }
  bool empty() const { return size() == 0; }
  std::string_view encoding() const;
  std::optional<std::string_view> find(std::string_view name) const {
    return heap_ != nullptr ? heap_->find(name) : packed_.find(name);
  }
  Field random(Random& random) const {
    return heap_ != nullptr ? heap_->random(random) : packed_[random.below(size())];
  }

  // A packed table is gone through as a table with about `count` fields in each bucket would be, so
  // a cursor holds when the hash changes its form.
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit, size_t count = SIZE_MAX) const {
    if (heap_ != nullptr) return heap_->scan(cursor, visit);
    const size_t buckets = packed_.was_table() ? std::bit_floor((size() / count) | 1) : 1;
    const size_t position = cursor % buckets;
    for (size_t i = 0; i < size(); ++i) {
      if (buckets == 1 || hash_bytes(packed_[i].name) % buckets == position) visit(packed_[i]);
    }
    return linear_hashing::cursor_after(position, buckets);
  }

 private:
  const Hash* heap_ = nullptr;
  protocol::PackedHash packed_;
};

}  // namespace stele::server
