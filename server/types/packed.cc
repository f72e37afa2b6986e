#include "server/types/packed.h"

#include <algorithm>

#include "server/types/allocation.h"

namespace stele::server {

size_t Packed::heap_bytes() const {
  return bytes_.capacity() > std::string().capacity() ? allocation_bytes(bytes_.capacity() + 1) : 0;
}

size_t Packed::position_of(size_t index) const {
  size_t position = 0;
  if (index <= size_ / 2) {
    for (; index > 0; --index) position = next(position);
  } else {
    for (position = end(); index < size_; ++index) position = previous(position);
  }
  return position;
}

void Packed::erase(size_t position, size_t count) {
  size_t stop = position;
  for (size_t i = 0; i < count; ++i) stop = next(stop);
  bytes_.erase(position, stop - position);
  size_ -= count;
  if (!empty()) release_slack();
}

void Packed::append(const Packed& other) {
  bytes_ += other.bytes_;
  size_ += other.size_;
}

Packed Packed::split(size_t position) {
  Packed rest;
  rest.bytes_ = bytes_.substr(position);
  for (size_t i = position; i < end(); i = next(i)) ++rest.size_;
  size_ -= rest.size_;
  bytes_.resize(position);
  shrink_to_fit();
  return rest;
}

void Packed::splice(size_t position, size_t old_bytes, std::string_view text) {
  const size_t new_bytes = footprint_of(text.size());
  if (new_bytes != old_bytes) bytes_.replace(position, old_bytes, new_bytes, '\0');
  char* start = bytes_.data() + position;
  start[0] = start[new_bytes - 1] = static_cast<char>(std::min<size_t>(text.size(), kLong));
  if (text.size() >= kLong) {
    const auto length = static_cast<uint32_t>(text.size());
    std::memcpy(start + 1, &length, sizeof length);
    std::memcpy(start + new_bytes - kLongLengthBytes, &length, sizeof length);
  }
  std::copy(text.begin(), text.end(), start + length_bytes(text.size()));
  if (new_bytes < old_bytes) release_slack();
}

void Packed::release_slack() {
  if (bytes_.size() < bytes_.capacity() / 4) shrink_to_fit();
}

}  // namespace stele::server
