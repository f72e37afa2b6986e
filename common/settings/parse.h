// Sizes, numbers and addresses as people write them. No error repeats the text that it was given,
// which may hold a password.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/net/address.h"

namespace stele::settings {

// what() is the cause and then the advice, if there is any.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, const std::string& advice = "")
      : std::runtime_error(advice.empty() ? cause : cause + ": " + advice),
        cause_length_(cause.size()) {}

  // In Redis's words where Redis has the same complaint, for CONFIG SET.
  std::string_view cause() const { return {what(), cause_length_}; }

 private:
  size_t cause_length_;
};

inline constexpr uint16_t kDefaultServerPort = 6380;

struct ServerUrl {
  net::Address address;
  std::optional<std::string> password;
  std::optional<std::string> user;
};

// Each of these throws Error.

int64_t parse_integer(std::string_view text);
// Bytes, with Redis's units in any letter case: k is 1000 and kb is 1024; likewise m, mb, g and gb.
uint64_t parse_size(std::string_view text);
// HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. An IPv6 address with no port needs no brackets.
net::Address parse_address(std::string_view text, uint16_t default_port = kDefaultServerPort);
// An address as above, or redis://[[USER]:PASSWORD@]HOST[:PORT][/0], whose port defaults to the
// scheme's 6379. With rediss:// the address asks for TLS.
ServerUrl parse_server(std::string_view text);

// The largest unit that divides `bytes`, in a form that parse_size reads back.
std::string format_size(uint64_t bytes);

std::string lower_case(std::string_view text);
// Splits at spaces and commas, except for a comma in a URL's password.
std::vector<std::string_view> split_list(std::string_view text);

}  // namespace stele::settings
