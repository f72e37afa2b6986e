#include "common/protocol/packed_hash.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "common/base/hash.h"

namespace stele::protocol {
namespace {

char tag_of(std::string_view name) { return static_cast<char>(hash_bytes(name, 0)); }

}  // namespace

PackedHash::PackedHash(std::string_view bytes) : bytes_(bytes) {
  if (bytes.size() >= kHeaderBytes && bytes.size() >= bytes_for(number_at(0), 0)) {
    size_ = number_at(0);
  }
}

std::optional<std::string_view> PackedHash::find(std::string_view name) const {
  if (size_ == 0) return std::nullopt;
  const std::string_view tags = bytes_.substr(kHeaderBytes + 4 * size_, size_);
  const char tag = tag_of(name);
  for (size_t at = tags.find(tag); at != std::string_view::npos; at = tags.find(tag, at + 1)) {
    if (string(2 * at) == name) return string(2 * at + 1);
  }
  return std::nullopt;
}

size_t PackedHash::number_at(size_t offset) const {
  uint16_t number = 0;
  std::memcpy(&number, &bytes_[offset], sizeof number);
  return number;
}

std::string_view PackedHash::string(size_t index) const {
  assert(index < 2 * size_);
  const std::string_view text =
      bytes_.substr(bytes_for(size_, 0), number_at(kHeaderBytes + 2 * index));
  const size_t begin = index == 0 ? 0 : number_at(kHeaderBytes + 2 * (index - 1));
  return text.substr(std::min(begin, text.size()));
}

HashPacker::HashPacker(std::string& into, size_t fields, bool was_table)
    : bytes_(into), fields_(fields) {
  bytes_.resize(PackedHash::bytes_for(fields, 0));
  put_number(0, fields);
  put_number(2, was_table ? 1 : 0);
}

void HashPacker::add(Field field) {
  assert(added_ < fields_);
  size_t end_at = PackedHash::kHeaderBytes + 4 * added_;
  for (const std::string_view text : {field.name, field.value}) {
    bytes_ += text;
    put_number(end_at, bytes_.size() - PackedHash::bytes_for(fields_, 0));
    end_at += 2;
  }
  bytes_[PackedHash::kHeaderBytes + 4 * fields_ + added_++] = tag_of(field.name);
}

void HashPacker::put_number(size_t offset, size_t number) {
  assert(number <= UINT16_MAX);
  const auto narrow = static_cast<uint16_t>(number);
  std::memcpy(&bytes_[offset], &narrow, sizeof narrow);
}

}  // namespace stele::protocol
