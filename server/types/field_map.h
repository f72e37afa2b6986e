// A map from strings to strings, under both hashes and sets. It starts packed, in the order of
// insertion, and becomes a hash table for good once it has many fields or a long string.
//
// Any change invalidates views. A visitor must not change the map.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "common/base/hash_index.h"
#include "common/protocol/packed_hash.h"
#include "server/types/packed.h"

namespace stele::server {

using protocol::Field;

class FieldMap {
 public:
  explicit FieldMap(size_t max_packed_fields) : max_packed_fields_(max_packed_fields) {}
  FieldMap(const FieldMap& other);
  FieldMap& operator=(const FieldMap&) = delete;

  size_t size() const { return packed() ? packed_.size() / 2 : table_->index.size(); }
  bool packed() const { return table_ == nullptr; }
  size_t heap_bytes() const;
  // Of the names and values.
  size_t field_bytes() const;

  std::optional<std::string_view> find(std::string_view name) const;
  // Whether the field is new. Neither string may lie in this map.
  bool set(std::string_view name, std::string_view value);
  bool erase(std::string_view name);
  // As Object::shed().
  size_t shed_fields(size_t blocks);

  // The map must not be empty.
  Field random(Random& random) const;

  // Calls `visit(Field)` for some fields and returns the next cursor, as HashIndex::scan() does.
  // A packed map is visited whole.
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit) const {
    if (!packed()) {
      return table_->index.scan(cursor, [&](const Node& node) { visit(node.field()); });
    }
    for (size_t at = 0; at < packed_.end(); at = next_field(at)) visit(field_at(at));
    return 0;
  }

 protected:
  // For filling an empty map with fields that are known to differ, and to suit that form.
  void reserve(bool as_table, size_t bytes);
  void append(Field field);

 private:
  static constexpr size_t kMaxPackedStringBytes = 64;

  // The name and then the value follow it in memory.
  struct Node {
    uint32_t name_bytes;
    uint32_t value_bytes;

    char* tail() { return reinterpret_cast<char*>(this + 1); }
    Field field() const {
      const auto* name = reinterpret_cast<const char*>(this + 1);
      return {{name, name_bytes}, {name + name_bytes, value_bytes}};
    }
    uint64_t hash() const { return hash_bytes(field().name); }
  };

  struct Table {
    ~Table();
    Node* find(uint64_t hash, std::string_view name) const;
    bool set(Field field);
    Node* make(Field field);
    void destroy(Node* node);

    HashIndex<Node> index;
    size_t node_bytes = 0;
    size_t field_bytes = 0;
  };

  Field field_at(size_t at) const { return {packed_.at(at), packed_.at(packed_.next(at))}; }
  size_t next_field(size_t at) const { return packed_.next(packed_.next(at)); }
  // Past the end if there is no such field.
  size_t position_of(std::string_view name) const;
  std::unique_ptr<Table> copy_to_table() const;

  Packed packed_;  // names and values in turn
  std::unique_ptr<Table> table_;
  size_t max_packed_fields_;
};

// Visits all of anything that has scan().
template <typename Collection, typename Visit>
void scan_all(const Collection& collection, Visit&& visit) {
  uint64_t cursor = 0;
  do {
    cursor = collection.scan(cursor, visit);
  } while (cursor != 0);
}

}  // namespace stele::server
