#include "server/commands/numbers.h"

#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "common/resp/text.h"

namespace stele::server {
namespace {

template <typename Real>
std::optional<Real> parse_with(Real (*convert)(const char*, char**), std::string_view text) {
  if (const auto integer = resp::parse_integer(text)) return static_cast<Real>(*integer);
  if (text.empty() || std::isspace(static_cast<unsigned char>(text[0])) != 0) return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const Real value = convert(terminated.c_str(), &end);
  const bool beyond_range = errno == ERANGE && (std::isinf(value) || value == 0);
  if (end != terminated.c_str() + text.size() || beyond_range || std::isnan(value)) {
    return std::nullopt;
  }
  return value;
}

}  // namespace

std::optional<double> parse_real(std::string_view text) { return parse_with(std::strtod, text); }

std::optional<long double> parse_long_real(std::string_view text) {
  return text.size() <= kMaxLongRealBytes ? parse_with(std::strtold, text) : std::nullopt;
}

std::optional<double> parse_score_limit(std::string_view text) {
  const std::string terminated(text);
  char* end = nullptr;
  const double value = std::strtod(terminated.c_str(), &end);
  return *end == '\0' && !std::isnan(value) ? std::optional(value) : std::nullopt;
}

std::string format_long_real(long double value) {
  char digits[kMaxLongRealBytes + 1];
  std::string_view text(digits, std::snprintf(digits, sizeof digits, "%.17Lf", value));
  text = text.substr(0, text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.remove_suffix(1);
  return std::string(text == "-0" ? "0" : text);
}

}  // namespace stele::server
