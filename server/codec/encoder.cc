#include "server/codec/encoder.h"

#include <lzf.h>

#include <memory>
#include <utility>

#include "common/resp/text.h"
#include "server/codec/decoder.h"
#include "server/codec/format.h"

namespace stele::server::rdb {
namespace {

constexpr size_t kShortestCompressedBytes = 21;
// Less would not pay for the longer header.
constexpr size_t kLeastSavedBytes = 4;

}  // namespace

void Encoder::big_endian(uint64_t value, size_t bytes) {
  while (bytes-- > 0) byte(static_cast<uint8_t>(value >> (8 * bytes)));
}

void Encoder::length(uint64_t value) {
  if (value < prefix::kLength14) return byte(static_cast<uint8_t>(value));
  if (value < 1 << 14) return big_endian(prefix::kLength14 << 8 | value, 2);
  const bool wide = value > UINT32_MAX;
  byte(wide ? prefix::kLength64 : prefix::kLength32);
  big_endian(value, wide ? 8 : 4);
}

void Encoder::string(std::string_view text) {
  if (integer_string(text) || compressed_string(text)) return;
  length(text.size());
  raw(text);
}

bool Encoder::integer_string(std::string_view text) {
  const auto value = resp::parse_integer(text);
  if (!value || !std::in_range<int32_t>(*value)) return false;
  if (std::in_range<int8_t>(*value)) {
    byte(prefix::kInteger8);
    little_endian(static_cast<int8_t>(*value));
  } else if (std::in_range<int16_t>(*value)) {
    byte(prefix::kInteger16);
    little_endian(static_cast<int16_t>(*value));
  } else {
    byte(prefix::kInteger32);
    little_endian(static_cast<int32_t>(*value));
  }
  return true;
}

bool Encoder::compressed_string(std::string_view text) {
  if (text.size() < kShortestCompressedBytes || text.size() > UINT32_MAX) return false;
  if (compressible_ != nullptr) {
    compressible_->push_back(output_->size());
    return false;
  }
  const auto room = static_cast<unsigned>(text.size() - kLeastSavedBytes);
  // Left uninitialised, so that the part which stays unused takes no pages.
  const auto buffer = std::make_unique_for_overwrite<char[]>(text.size());
  const unsigned bytes =
      lzf_compress(text.data(), static_cast<unsigned>(text.size()), buffer.get(), room);
  if (bytes == 0) return false;
  byte(prefix::kCompressed);
  length(bytes);
  length(text.size());
  raw({buffer.get(), bytes});
  return true;
}

void compress(const Chunk& chunk, std::string& output) {
  Decoder input(chunk.bytes, {});
  Encoder encoder(output);
  for (const size_t start : chunk.compressible) {
    encoder.raw(input.raw(start - (chunk.bytes.size() - input.rest().size())));
    encoder.string(input.raw(input.length()));
  }
  encoder.raw(input.rest());
}

}  // namespace stele::server::rdb
