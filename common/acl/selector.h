// One set of commands, keys and channels. A user may do whatever any one of its selectors allows in
// full. The rules, their errors and their descriptions are Redis 7.0's.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/acl/catalog.h"
#include "common/acl/key_pattern.h"

namespace stele::acl {

inline constexpr std::string_view kSyntaxError = "Syntax error";
inline constexpr std::string_view kUnknownCommandError = "Unknown command or category name in ACL";

// Whether it can be a user's name or a pattern: it has no white space and no zero byte.
bool is_one_token(std::string_view text);

// Redis describes "%RW~*" as "~*", which no other pattern may follow. kExact can always be read
// back.
enum class Wording { kRedis, kExact };

struct Selector {
  // Returns the error, or an empty string.
  std::string_view apply(std::string_view rule);

  // Rules that would give the same from nothing.
  std::vector<std::string> command_rules() const;
  std::vector<std::string> key_rules(Wording wording) const;
  std::vector<std::string> channel_rules() const;
  // All three, whatever acl-pubsub-default says.
  std::vector<std::string> rules(Wording wording) const;

  bool unrestricted() const { return all_keys && all_channels && commands.all(); }
  bool reads_every_key() const;
  bool operator==(const Selector&) const = default;

  CommandSet commands;
  bool all_keys = false;
  bool all_channels = false;
  std::vector<KeyPattern> keys;
  std::vector<std::string> channels;
  // By id: what a command that is not allowed may have as its first argument all the same.
  std::map<size_t, std::vector<std::string>> first_arguments;
};

// With a space between each two.
std::string join_rules(const std::vector<std::string>& rules);

}  // namespace stele::acl
