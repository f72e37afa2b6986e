// Reads RDB's lengths, numbers and strings from bytes that may be anything.
//
// Every method either consumes what it returns or throws a DecodeError. Nothing is allocated for a
// length until the input has been seen to hold enough to make that much.
#pragma once

#include <cstdint>
#include <cstring>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

namespace stele::server::rdb {

class DecodeError : public std::exception {
 public:
  enum class Kind : uint8_t {
    kTruncated,  // more input might have made it whole
    kMalformed,
    kUnsupported,  // well formed, but Stele has nothing like it
    kLongString,   // over Limits::string_bytes
    kLargeValue,   // over Limits::value_bytes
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

inline void require_support(bool supported, const char* otherwise) {
  if (!supported) throw DecodeError(DecodeError::Kind::kUnsupported, otherwise);
}

// What the input may expand to.
struct Limits {
  uint64_t string_bytes;
  uint64_t value_bytes = UINT64_MAX;                 // of memory
  const std::function<void()>* on_growth = nullptr;  // called as a collection is built
  // Off for a server's data, which must load however its streams' nodes were sized.
  bool bounds_node_expansion = true;
};

class Decoder {
 public:
  // `input` must outlive the decoder.
  Decoder(std::string_view input, Limits limits) : rest_(input), limits_(limits) {}

  // For the inside of a container, which is malformed if it ends too soon.
  static Decoder within(std::string_view container) {
    Decoder decoder(container, {});
    decoder.shortage_ = DecodeError::Kind::kMalformed;
    return decoder;
  }

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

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
  // Little-endian, of 1 to 8 bytes.
  int64_t signed_integer(size_t bytes);

  uint64_t length() { return length_after(byte()); }
  // A view of the input or, if the string had to be expanded, of `scratch`.
  std::string_view string(std::string& scratch) { return text(scratch, &Decoder::admit_string); }
  // Likewise, a string that holds others, such as a listpack. It may be as large as a value.
  std::string_view container(std::string& scratch) { return text(scratch, &Decoder::admit_value); }

  // These two apply the limits.
  void admit_string(uint64_t bytes) const;
  void admit_value(uint64_t bytes) const;
  bool bounds_node_expansion() const { return limits_.bounds_node_expansion; }

 private:
  using Admit = void (Decoder::*)(uint64_t bytes) const;

  uint64_t length_after(uint8_t first);
  std::string_view text(std::string& scratch, Admit admit);
  std::string_view decompress(std::string& scratch, Admit admit);

  std::string_view rest_;
  Limits limits_;
  DecodeError::Kind shortage_ = DecodeError::Kind::kTruncated;
};

}  // namespace stele::server::rdb
