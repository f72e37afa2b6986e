#include "common/resp/request_parser.h"

#include <climits>

#include "common/resp/inline_words.h"

namespace stele::resp {
namespace {

constexpr int64_t kMaxUnauthenticatedArgs = 10;
constexpr int64_t kMaxUnauthenticatedBulkBytes = 16384;
constexpr size_t kMaxIdleArgs = 1024;

struct NumberLine {
  size_t end = 0;  // past the line's CRLF; zero if that has not arrived
  std::optional<int64_t> value;
};

[[gnu::noinline]] NumberLine read_any_number_line(std::string_view input, size_t start) {
  const size_t cr = input.find('\r', start);
  if (cr == std::string_view::npos || cr + 1 == input.size()) return {};
  if (cr == start) return {cr + 2, std::nullopt};
  return {cr + 2, parse_integer(input.substr(start + 1, cr - start - 1))};
}

// Reads the number after the type byte at `start`. It is nearly always a few plain digits, with
// more input behind them, and that case is short enough to inline.
[[gnu::always_inline]] inline NumberLine read_number_line(std::string_view input, size_t start) {
  constexpr size_t kMaxPlainDigits = 4;
  const auto digit_at = [&](size_t i) { return static_cast<unsigned char>(input[i] - '0'); };
  if (start + kMaxPlainDigits + 3 <= input.size() && digit_at(start + 1) - 1U < 9) {
    int64_t value = digit_at(start + 1);
    for (size_t i = start + 2; i <= start + 1 + kMaxPlainDigits; ++i) {
      if (input[i] == '\r') return {i + 2, value};
      if (digit_at(i) > 9) break;
      value = value * 10 + digit_at(i);
    }
  }
  return read_any_number_line(input, start);
}

}  // namespace

RequestParser::Status RequestParser::parse(std::string_view input, const RequestLimits& limits) {
  if (args_left_ == 0) {
    args_.clear();
    if (args_.capacity() > kMaxIdleArgs) args_.shrink_to_fit();
    if (input.empty()) return Status::kIncomplete;
    inline_ = input[0] != '*';
    if (inline_) return parse_inline(input);
    base_ = input.data();
    if (const Status status = parse_count(input, limits); status != Status::kComplete)
      return status;
  } else if (input.data() != base_) {
    rebase(input.data());
  }

  for (; args_left_ > 0; --args_left_) {
    if (bulk_bytes_ < 0) {
      const Status status = parse_length(input, limits);
      if (status != Status::kComplete) return status;
    }
    if (input.size() < frame_bytes()) return Status::kIncomplete;
    args_.emplace_back(input.data() + position_, bulk_bytes_);
    position_ = frame_bytes();
    bulk_bytes_ = -1;
  }
  return Status::kComplete;
}

std::optional<RequestParser::Pending> RequestParser::pending() const {
  if (bulk_bytes_ < 0) return std::nullopt;
  return Pending{position_, static_cast<size_t>(bulk_bytes_)};
}

RequestParser::Status RequestParser::parse_inline(std::string_view input) {
  const size_t newline = input.substr(0, kMaxInlineBytes + 1).find('\n');
  if (newline == std::string_view::npos) {
    return input.size() > kMaxInlineBytes ? fail("too big inline request") : Status::kIncomplete;
  }
  position_ = newline + 1;
  std::string_view line = input.substr(0, newline);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (!split_inline_words(line, unquoted_, args_)) return fail("unbalanced quotes in request");
  return Status::kComplete;
}

RequestParser::Status RequestParser::parse_count(std::string_view input,
                                                 const RequestLimits& limits) {
  const NumberLine line = read_number_line(input, 0);
  if (line.end == 0) {
    return input.size() > kMaxInlineBytes ? fail("too big mbulk count string")
                                          : Status::kIncomplete;
  }
  if (!line.value || *line.value > INT_MAX) return fail("invalid multibulk length");
  if (!limits.authenticated && *line.value > kMaxUnauthenticatedArgs) {
    return fail("unauthenticated multibulk length");
  }
  position_ = line.end;
  args_left_ = *line.value > 0 ? *line.value : 0;
  return Status::kComplete;
}

RequestParser::Status RequestParser::parse_length(std::string_view input,
                                                  const RequestLimits& limits) {
  const NumberLine line = read_number_line(input, position_);
  if (line.end == 0) {
    return input.size() - position_ > kMaxInlineBytes ? fail("too big bulk count string")
                                                      : Status::kIncomplete;
  }
  if (input[position_] != '$') {
    return fail(std::string("expected '$', got '") + input[position_] + "'");
  }
  if (!line.value || *line.value < 0 || static_cast<uint64_t>(*line.value) > limits.bulk_bytes) {
    return fail("invalid bulk length");
  }
  if (!limits.authenticated && *line.value > kMaxUnauthenticatedBulkBytes) {
    return fail("unauthenticated bulk length");
  }
  position_ = line.end;
  bulk_bytes_ = *line.value;
  return Status::kComplete;
}

RequestParser::Status RequestParser::fail(std::string_view cause) {
  error_.assign("ERR Protocol error: ").append(cause);
  return Status::kError;
}

void RequestParser::rebase(const char* base) {
  for (std::string_view& arg : args_) {
    // The old buffer may be gone, so its pointers are only good as numbers.
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(arg.data()) - reinterpret_cast<uintptr_t>(base_);
    arg = {base + offset, arg.size()};
  }
  base_ = base;
}

}  // namespace stele::resp
