// A hash. It keeps the order of insertion for as long as Redis does with its default settings.
#pragma once

#include "server/store/object.h"
#include "server/types/allocation.h"
#include "server/types/field_map.h"

namespace stele::server {

class Hash final : public Object, public FieldMap {
 public:
  static constexpr Type kType = Type::kHash;
  static constexpr size_t kMaxPackedFields = 512;

  Hash() : FieldMap(kMaxPackedFields) {}

  size_t memory_bytes() const override { return allocation_bytes(sizeof(Hash)) + heap_bytes(); }
  bool empty() const override { return size() == 0; }
  std::unique_ptr<Object> clone() const override { return std::make_unique<Hash>(*this); }
  std::string_view encoding() const override { return packed() ? "listpack" : "hashtable"; }
  size_t shed(size_t blocks) override { return shed_fields(blocks); }
};

}  // namespace stele::server
