// Real numbers as Redis reads and prints them, and sums that must not overflow.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stele::server {

// What strtod() takes, but for leading space, NaN and values beyond the type's range.
std::optional<double> parse_real(std::string_view text);
std::optional<long double> parse_long_real(std::string_view text);
inline constexpr size_t kMaxLongRealBytes = 5 * 1024 - 1;

// The laxer form of a score range's ends: the empty string is zero, and overflow is infinite.
std::optional<double> parse_score_limit(std::string_view text);

// What INCRBYFLOAT stores: at most 17 decimals, and never an exponent. `value` is finite.
std::string format_long_real(long double value);

inline std::optional<int64_t> checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? std::nullopt : std::optional(sum);
}

}  // namespace stele::server
