// Reads RDB's lengths, numbers and strings from bytes that may be anything.
//
// Every method either consumes what it returns or throws a DecodeError. Nothing is allocated for a
// length until the input has been seen to hold enough to make that much.
#pragma once

#include <cstdint>
#include <cstring>
#include <exception>
#include <string>
#include <string_view>
#include <type_traits>

namespace stele::server::rdb {

class DecodeError : public std::exception {
 public:
  enum class Kind : uint8_t {
    kTruncated,  // more input might have made it whole
    kMalformed,
    kLongString,  // over Limits::string_bytes
    kLargeValue,  // over Limits::value_bytes
  };

  // `reason` is a literal.
  DecodeError(Kind kind, const char* reason) : kind_(kind), reason_(reason) {}

  Kind kind() const { return kind_; }
  const char* what() const noexcept override { return reason_; }

 private:
  Kind kind_;
  const char* reason_;
};

inline void require(bool well_formed, const char* otherwise) {
  if (!well_formed) throw DecodeError(DecodeError::Kind::kMalformed, otherwise);
}

// What the input may expand to.
struct Limits {
  uint64_t string_bytes;
  uint64_t value_bytes = UINT64_MAX;  // of memory
};

class Decoder {
 public:
  // `input` must outlive the decoder.
  Decoder(std::string_view input, Limits limits) : rest_(input), limits_(limits) {}

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  const Limits& limits() const { return limits_; }

  uint8_t byte() { return little_endian<uint8_t>(); }
  std::string_view raw(uint64_t bytes);
  template <typename Number>
  Number little_endian() {
    static_assert(std::is_arithmetic_v<Number>);
    Number value{};
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }
  uint64_t big_endian(size_t bytes);

  uint64_t length() { return length_after(byte()); }
  // A view of the input or, if the string had to be expanded, of `scratch`.
  std::string_view string(std::string& scratch);

 private:
  uint64_t length_after(uint8_t first);
  void admit_string(uint64_t bytes) const;
  std::string_view decompress(std::string& scratch);

  std::string_view rest_;
  Limits limits_;
};

}  // namespace stele::server::rdb
