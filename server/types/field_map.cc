#include "server/types/field_map.h"

#include <algorithm>
#include <new>

#include "server/types/allocation.h"

namespace stele::server {

FieldMap::FieldMap(const FieldMap& other)
    : packed_(other.packed_),
      table_(other.packed() ? nullptr : other.copy_to_table()),
      max_packed_fields_(other.max_packed_fields_) {}

size_t FieldMap::heap_bytes() const {
  if (packed()) return packed_.heap_bytes();
  return allocation_bytes(sizeof(Table)) + table_->index.memory_bytes() + table_->node_bytes;
}

size_t FieldMap::field_bytes() const {
  static_assert(Packed::footprint_of(kMaxPackedStringBytes) == kMaxPackedStringBytes + 2);
  return packed() ? packed_.end() - 2 * packed_.size() : table_->field_bytes;
}

std::optional<std::string_view> FieldMap::find(std::string_view name) const {
  if (packed()) {
    const size_t at = position_of(name);
    if (at < packed_.end()) return field_at(at).value;
  } else if (const Node* node = table_->find(hash_bytes(name), name)) {
    return node->field().value;
  }
  return std::nullopt;
}

bool FieldMap::set(std::string_view name, std::string_view value) {
  if (packed() && std::max(name.size(), value.size()) <= kMaxPackedStringBytes) {
    const size_t at = position_of(name);
    if (at < packed_.end()) {
      packed_.replace(packed_.next(at), value);
      return false;
    }
    if (size() < max_packed_fields_) {
      append({name, value});
      return true;
    }
  }
  if (packed()) {
    table_ = copy_to_table();
    packed_ = {};
    packed_.shrink_to_fit();
  }
  return table_->set({name, value});
}

bool FieldMap::erase(std::string_view name) {
  if (packed()) {
    const size_t at = position_of(name);
    if (at == packed_.end()) return false;
    packed_.erase(at, 2);
    return true;
  }
  const uint64_t hash = hash_bytes(name);
  Node* node = table_->find(hash, name);
  if (node == nullptr) return false;
  table_->index.erase(hash, node);
  table_->destroy(node);
  return true;
}

size_t FieldMap::shed_fields(size_t blocks) {
  if (packed()) return 0;
  return table_->index.drain(blocks, [this](Node& node) { table_->destroy(&node); });
}

Field FieldMap::random(Random& random) const {
  if (packed()) return field_at(packed_.position_of(2 * random.below(size())));
  return table_->index.random(random).field();
}

void FieldMap::reserve(bool as_table, size_t bytes) {
  assert(size() == 0);
  if (as_table) {
    table_ = std::make_unique<Table>();
  } else {
    packed_.reserve(bytes);
  }
}

void FieldMap::append(Field field) {
  if (!packed()) return table_->index.insert(hash_bytes(field.name), table_->make(field));
  packed_.push_back(field.name);
  packed_.push_back(field.value);
}

size_t FieldMap::position_of(std::string_view name) const {
  size_t at = 0;
  for (; at < packed_.end(); at = next_field(at)) {
    const std::string_view held = packed_.at(at);
    // Names tend to share a prefix, so the last byte rules most of them out without a call.
    if (held.size() != name.size()) continue;
    if (name.empty() || (held.back() == name.back() && held == name)) break;
  }
  return at;
}

std::unique_ptr<FieldMap::Table> FieldMap::copy_to_table() const {
  auto table = std::make_unique<Table>();
  scan_all(*this, [&](Field field) { table->set(field); });
  return table;
}

FieldMap::Table::~Table() {
  index.for_each([this](Node& node) { destroy(&node); });
}

FieldMap::Node* FieldMap::Table::find(uint64_t hash, std::string_view name) const {
  return index.find(hash, [name](const Node& node) { return node.field().name == name; });
}

bool FieldMap::Table::set(Field field) {
  const uint64_t hash = hash_bytes(field.name);
  Node* old = find(hash, field.name);
  if (old == nullptr) {
    index.insert(hash, make(field));
    return true;
  }
  if (old->value_bytes == field.value.size()) {
    std::copy(field.value.begin(), field.value.end(), old->tail() + old->name_bytes);
  } else {
    index.replace(hash, old, make(field));
    destroy(old);
  }
  return false;
}

FieldMap::Node* FieldMap::Table::make(Field field) {
  const size_t bytes = sizeof(Node) + field.name.size() + field.value.size();
  auto* node = new (::operator new(bytes))
      Node{static_cast<uint32_t>(field.name.size()), static_cast<uint32_t>(field.value.size())};
  std::copy(field.value.begin(), field.value.end(),
            std::copy(field.name.begin(), field.name.end(), node->tail()));
  node_bytes += allocation_bytes(bytes);
  field_bytes += field.name.size() + field.value.size();
  return node;
}

void FieldMap::Table::destroy(Node* node) {
  node_bytes -= allocation_bytes(sizeof(Node) + node->name_bytes + node->value_bytes);
  field_bytes -= node->name_bytes + node->value_bytes;
  ::operator delete(node);
}

}  // namespace stele::server
