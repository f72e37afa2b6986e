// Reads RESP2 and RESP3 replies in place: ReplyScanner finds where they end in a stream, and
// ReplyReader takes a complete one apart. Neither recurses or allocates.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace stele::resp {

class ReplyScanner {
 public:
  enum class Status { kComplete, kIncomplete, kError };

  struct Progress {
    Status status;
    size_t bytes;  // of the input that belong to the current reply; do not offer them again
  };

  Progress scan(std::string_view input);

  bool between_replies() const { return values_left_ == 0 && string_bytes_left_ == 0; }

 private:
  uint64_t values_left_ = 0;
  uint64_t string_bytes_left_ = 0;
};

struct Token {
  // The type byte. RESP2's null string and null array are reported as RESP3's null, '_'.
  char type;
  // The value of an integer, or the declared size of an aggregate (pairs, for a map).
  int64_t number;
  // A string's bytes, or the rest of the line.
  std::string_view text;

  bool is_error() const { return type == '-' || type == '!'; }
  // How many values follow as its elements.
  uint64_t children() const;
};

class ReplyReader {
 public:
  explicit ReplyReader(std::string_view input) : rest_(input) {}

  // These give nothing if the input is cut short or malformed, or is not of the type asked for.
  std::optional<Token> next();
  std::optional<int64_t> integer();
  std::optional<std::string_view> bulk();
  std::optional<size_t> array();
  // The bytes of the next whole value, elements included.
  std::optional<std::string_view> raw_value();

  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace stele::resp
