// A hash as the payload of a record. For n fields, in the order that HGETALL gives them:
//
//   2 bytes   n
//   2 bytes   1 if OBJECT ENCODING calls it a hashtable
//   4n bytes  where each name and each value ends in the text, in 2 bytes
//   n bytes   a byte of each name's hash, so that a search compares few names
//   the text  names and values in turn, under kLargeValueBytes in all
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stele::protocol {

struct Field {
  std::string_view name;
  std::string_view value;
};

// A view. Whatever the bytes are, it reads none outside them.
class PackedHash {
 public:
  static constexpr size_t bytes_for(size_t fields, size_t text_bytes) {
    return kHeaderBytes + kBytesPerField * fields + text_bytes;
  }

  // With no bytes it has no fields.
  explicit PackedHash(std::string_view bytes = {});

  size_t size() const { return size_; }
  bool was_table() const { return size_ > 0 && number_at(2) != 0; }
  Field operator[](size_t index) const { return {string(2 * index), string(2 * index + 1)}; }
  std::optional<std::string_view> find(std::string_view name) const;

 private:
  friend class HashPacker;

  static constexpr size_t kHeaderBytes = 4;
  static constexpr size_t kBytesPerField = 5;

  size_t number_at(size_t offset) const;
  std::string_view string(size_t index) const;

  std::string_view bytes_;
  size_t size_ = 0;
};

// Makes `into` a packed hash, once add() has been called for exactly `fields`.
class HashPacker {
 public:
  HashPacker(std::string& into, size_t fields, bool was_table);

  void add(Field field);

 private:
  void put_number(size_t offset, size_t number);

  std::string& bytes_;
  size_t fields_;
  size_t added_ = 0;
};

}  // namespace stele::protocol
