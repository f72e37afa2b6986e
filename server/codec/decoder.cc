#include "server/codec/decoder.h"

#include <lzf.h>

#include "server/codec/format.h"
#include "server/types/digits.h"

namespace stele::server::rdb {
namespace {

// LZF's longest back reference takes 3 bytes and stands for 264.
constexpr uint64_t kMaxLzfExpansion = 88;

}  // namespace

std::string_view Decoder::raw(uint64_t bytes) {
  if (bytes > rest_.size()) throw DecodeError(shortage_, "it ends too soon");
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

uint64_t Decoder::big_endian(size_t bytes) {
  uint64_t value = 0;
  for (const char c : raw(bytes)) value = value << 8 | static_cast<uint8_t>(c);
  return value;
}

int64_t Decoder::signed_integer(size_t bytes) {
  uint64_t value = 0;
  std::memcpy(&value, raw(bytes).data(), bytes);
  const size_t unused_bits = 64 - 8 * bytes;
  return static_cast<int64_t>(value << unused_bits) >> unused_bits;
}

std::string_view Decoder::text(std::string& scratch, Admit admit) {
  switch (const uint8_t first = byte()) {
    case prefix::kInteger8:
      return scratch = Digits(little_endian<int8_t>()).view();
    case prefix::kInteger16:
      return scratch = Digits(little_endian<int16_t>()).view();
    case prefix::kInteger32:
      return scratch = Digits(little_endian<int32_t>()).view();
    case prefix::kCompressed:
      return decompress(scratch, admit);
    default:
      const std::string_view plain = raw(length_after(first));
      (this->*admit)(plain.size());
      return plain;
  }
}

uint64_t Decoder::length_after(uint8_t first) {
  if (first < prefix::kLength14) return first;
  if (first < prefix::kLength32) {
    return static_cast<uint64_t>(first - prefix::kLength14) << 8 | byte();
  }
  require(first <= prefix::kLength64, "unknown form of length");
  return big_endian(first == prefix::kLength32 ? 4 : 8);
}

void Decoder::admit_string(uint64_t bytes) const {
  if (bytes > limits_.string_bytes) {
    throw DecodeError(DecodeError::Kind::kLongString, "a string is too long");
  }
}

void Decoder::admit_value(uint64_t bytes) const {
  if (limits_.on_growth != nullptr) (*limits_.on_growth)();
  if (bytes > limits_.value_bytes) {
    throw DecodeError(DecodeError::Kind::kLargeValue, "a value is too large");
  }
}

std::string_view Decoder::decompress(std::string& scratch, Admit admit) {
  const uint64_t compressed_bytes = length();
  const uint64_t bytes = length();
  const std::string_view compressed = raw(compressed_bytes);
  require(bytes > 0 && bytes <= kMaxLzfExpansion * compressed_bytes && bytes <= UINT32_MAX &&
              compressed_bytes <= UINT32_MAX,
          "a compressed string has impossible lengths");
  (this->*admit)(bytes);
  scratch.resize(bytes);
  require(lzf_decompress(compressed.data(), static_cast<unsigned>(compressed_bytes), scratch.data(),
                         static_cast<unsigned>(bytes)) == bytes,
          "a compressed string is damaged");
  return scratch;
}

}  // namespace stele::server::rdb
