// A sequence of strings in one heap block: the form of small hashes and sets, and of a list's
// chunks. An edit moves the bytes behind it, so owners keep it to a few kilobytes.
//
// Each string has its length on both sides, so the sequence can be walked either way. A length
// below 255 is one byte; any other is 255 on the outside and four bytes on the inside. A position
// is a byte offset, and any edit invalidates views and the positions behind it.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace stele::server {

class Packed {
 public:
  static constexpr size_t footprint_of(size_t bytes) { return bytes + 2 * length_bytes(bytes); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  size_t heap_bytes() const;

  // The first position is zero, and this one is past the last.
  size_t end() const { return bytes_.size(); }
  std::string_view at(size_t position) const {
    const size_t bytes = length_at(position, position + 1);
    return {bytes_.data() + position + length_bytes(bytes), bytes};
  }
  size_t next(size_t position) const {
    return position + footprint_of(length_at(position, position + 1));
  }
  size_t previous(size_t position) const {
    return position - footprint_of(length_at(position - 1, position - kLongLengthBytes));
  }
  // Walks from the nearer end. `index` may be size().
  size_t position_of(size_t index) const;

  // `text` must not lie in this sequence.
  void insert(size_t position, std::string_view text) {
    splice(position, 0, text);
    ++size_;
  }
  void push_back(std::string_view text) {
    if (text.size() >= kLong) return insert(end(), text);
    const auto length = static_cast<char>(text.size());
    ((bytes_ += length) += text) += length;
    ++size_;
  }
  void replace(size_t position, std::string_view text) {
    splice(position, next(position) - position, text);
  }
  void erase(size_t position, size_t count);
  void append(const Packed& other);
  // Removes and returns the strings from `position` on.
  Packed split(size_t position);
  void reserve(size_t bytes) { bytes_.reserve(bytes); }
  void shrink_to_fit() { bytes_.shrink_to_fit(); }

 private:
  static constexpr uint8_t kLong = 255;
  static constexpr size_t kLongLengthBytes = 1 + sizeof(uint32_t);

  static constexpr size_t length_bytes(size_t bytes) {
    return bytes < kLong ? 1 : kLongLengthBytes;
  }
  size_t length_at(size_t outside, size_t inside) const {
    uint32_t bytes = static_cast<uint8_t>(bytes_[outside]);
    if (bytes == kLong) std::memcpy(&bytes, bytes_.data() + inside, sizeof bytes);
    return bytes;
  }
  void splice(size_t position, size_t old_bytes, std::string_view text);
  void release_slack();

  std::string bytes_;
  size_t size_ = 0;
};

}  // namespace stele::server
