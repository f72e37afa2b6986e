// Parses requests in place, as arrays of bulk strings or as inline lines, with Redis's errors.
//
// An incomplete request is resumed where it stopped, so the work is linear however the bytes are
// split. The input may move in memory between calls, but must still begin with the same request.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/resp/text.h"

namespace stele::resp {

inline constexpr size_t kMaxInlineBytes = size_t{64} << 10;

struct RequestLimits {
  uint64_t bulk_bytes = uint64_t{512} << 20;
  bool authenticated = true;  // if not, only 10 arguments of 16 KiB each
};

// Whether the argument after these is the value of a SET, SETEX or PSETEX.
constexpr bool precedes_set_value(Args args) {
  if (args.size() == 2) return is_word(args[0], "set");
  return args.size() == 3 && (is_word(args[0], "setex") || is_word(args[0], "psetex"));
}

class RequestParser {
 public:
  enum class Status { kComplete, kIncomplete, kError };

  // An argument whose length is known and whose bytes have not all arrived.
  struct Pending {
    size_t offset;  // of its first byte in the input
    size_t bytes;
  };

  // After kComplete the next call starts on a new request.
  Status parse(std::string_view input, const RequestLimits& limits);

  // Forgets an incomplete or malformed request. With `args_left`, the next input is taken to be
  // that many last arguments of a request whose start the caller has dealt with.
  void restart(size_t args_left = 0) {
    args_.clear();
    position_ = 0;
    args_left_ = static_cast<int64_t>(args_left);
    bulk_bytes_ = -1;
  }

  // Views of the input, or of this parser if is_inline(). Empty for a blank request. While the
  // request is incomplete, the arguments so far.
  Args args() const { return args_; }
  size_t consumed() const { return position_; }
  bool is_inline() const { return inline_; }
  // The whole error reply, as in "ERR Protocol error: invalid bulk length".
  const std::string& error() const { return error_; }

  std::optional<Pending> pending() const;
  // Counting the pending one.
  size_t args_left() const { return args_left_; }
  // How much input the incomplete request is known to need.
  size_t frame_bytes() const { return bulk_bytes_ < 0 ? 0 : position_ + bulk_bytes_ + 2; }
  // The caller takes the pending argument's bytes out of the input; it will parse as empty.
  void divert_pending() { bulk_bytes_ = 0; }

 private:
  Status parse_inline(std::string_view input);
  Status parse_count(std::string_view input, const RequestLimits& limits);
  Status parse_length(std::string_view input, const RequestLimits& limits);
  Status fail(std::string_view cause);
  void rebase(const char* base);

  std::vector<std::string_view> args_;
  const char* base_ = nullptr;
  size_t position_ = 0;
  int64_t args_left_ = 0;    // zero: between requests
  int64_t bulk_bytes_ = -1;  // negative: the next argument's length is still to come
  bool inline_ = false;
  std::string unquoted_;
  std::string error_;
};

}  // namespace stele::resp
