#include "common/settings/parse.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <charconv>

namespace stele::settings {
namespace {

constexpr size_t kAbsent = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr uint16_t kRedisSchemePort = 6379;

struct Unit {
  std::string_view name;
  uint64_t bytes;
};
constexpr Unit kUnits[] = {
    {"gb", 1ULL << 30}, {"mb", 1ULL << 20}, {"kb", 1ULL << 10}, {"", 1},
    {"b", 1},           {"k", 1000},        {"m", 1'000'000},   {"g", 1'000'000'000}};

template <typename Number>
std::optional<Number> whole_number(std::string_view text, int base = 10) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

uint16_t parse_port(std::string_view text) {
  const uint16_t port = whole_number<uint16_t>(text).value_or(0);
  if (port == 0) throw Error("the port must be a number from 1 to 65535");
  return port;
}

bool is_ipv6(std::string_view text) {
  const std::string without_zone(text.substr(0, text.find('%')));
  in6_addr address{};
  return inet_pton(AF_INET6, without_zone.c_str(), &address) == 1;
}

bool is_host_name(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  });
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i];
      continue;
    }
    const auto byte = whole_number<uint8_t>(text.substr(i + 1, 2), 16);
    if (!byte || i + 2 >= text.size()) {
      throw Error("the URL has a % without two hexadecimal digits", "write a plain % as %25");
    }
    decoded += static_cast<char>(*byte);
    i += 2;
  }
  return decoded;
}

// As redis-cli reads it: with no colon, all of it is the password.
void read_user_info(std::string_view user_info, ServerUrl& url) {
  if (const size_t colon = user_info.find(':'); colon != kAbsent) {
    if (colon > 0) url.user = percent_decoded(user_info.substr(0, colon));
    user_info.remove_prefix(colon + 1);
  }
  if (!user_info.empty()) url.password = percent_decoded(user_info);
}

}  // namespace

int64_t parse_integer(std::string_view text) {
  const auto number = whole_number<int64_t>(text);
  if (!number) throw Error("argument couldn't be parsed into an integer");
  return *number;
}

uint64_t parse_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
  const auto count = whole_number<uint64_t>(text.substr(0, digits));
  const std::string unit_name = lower_case(text.substr(digits));
  for (const Unit& unit : kUnits) {
    if (!count || unit.name != unit_name) continue;
    if (*count > UINT64_MAX / unit.bytes) {
      throw Error("argument must be a memory value", "this one does not fit in 64 bits");
    }
    return *count * unit.bytes;
  }
  throw Error("argument must be a memory value",
              "a whole number, alone or with k, kb, m, mb, g or gb, such as 512mb");
}

std::string format_size(uint64_t bytes) {
  for (const Unit& unit : kUnits) {
    if (bytes != 0 && bytes % unit.bytes == 0) {
      return std::to_string(bytes / unit.bytes).append(unit.name);
    }
  }
  return "0";
}

net::Address parse_address(std::string_view text, uint16_t default_port) {
  if (text.starts_with('[')) {
    const size_t close = text.find(']');
    if (close == kAbsent || !is_ipv6(text.substr(1, close - 1))) {
      throw Error("brackets must hold an IPv6 address, as in [::1]:6380");
    }
    const std::string_view rest = text.substr(close + 1);
    if (!rest.empty() && rest.front() != ':') throw Error("only :PORT may follow the brackets");
    return {std::string(text.substr(1, close - 1)),
            rest.empty() ? default_port : parse_port(rest.substr(1))};
  }

  const size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  if (host.find(':') != kAbsent) {
    // ::1:6380 is itself an address, but hardly ever the one that was meant.
    const bool may_end_in_port =
        is_ipv6(host) && whole_number<uint16_t>(text.substr(colon + 1)).value_or(0) >= 1000;
    if (may_end_in_port || !is_ipv6(text)) {
      throw Error("expected HOST:PORT", "put an IPv6 address in brackets, as in [::1]:6380");
    }
    return {std::string(text), default_port};
  }
  if (!is_host_name(host) || host.find_first_not_of(kDigits) == kAbsent) {
    throw Error("expected HOST:PORT, such as 127.0.0.1:6380");
  }
  return {std::string(host), colon == kAbsent ? default_port : parse_port(text.substr(colon + 1))};
}

ServerUrl parse_server(std::string_view text) {
  const size_t scheme_end = text.find("://");
  if (scheme_end == kAbsent) return {parse_address(text)};

  const std::string scheme = lower_case(text.substr(0, scheme_end));
  const bool tls = scheme == "rediss" || scheme == "valkeys";
  if (!tls && scheme != "redis" && scheme != "valkey") {
    throw Error("a URL must start with redis:// or rediss://");
  }
  text.remove_prefix(scheme_end + 3);

  ServerUrl url;
  if (const size_t at = text.rfind('@'); at != kAbsent) {
    read_user_info(text.substr(0, at), url);
    text.remove_prefix(at + 1);
  }
  if (text.find_first_of("?#") != kAbsent) throw Error("the URL may not have options after ? or #");
  const size_t slash = std::min(text.find('/'), text.size());
  if (const auto path = text.substr(slash); !path.empty() && path != "/" && path != "/0") {
    throw Error("the URL may not name a database", "each client selects its own");
  }
  url.address = parse_address(text.substr(0, slash), kRedisSchemePort);
  url.address.tls = tls;
  return url;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    const bool separates =
        rest.empty() || std::isspace(static_cast<unsigned char>(rest.front())) != 0 ||
        (rest.front() == ',' && rest.find('@') >= std::min(rest.find("://"), rest.find(' ')));
    if (!separates) continue;
    if (i > start) items.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  return items;
}

}  // namespace stele::settings
