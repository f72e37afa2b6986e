// The text of an ACL file: a line for each user, as ACL LIST gives them. No I/O.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/acl/users.h"

namespace stele::acl {

struct ParsedUsers {
  std::vector<User> users;
  // In Redis's words, each with a full stop and a space. None quotes what may be a password.
  std::string errors;
};

// Beyond Redis 7.0, it takes any line ending, tabs between words, and lines that start with "#".
// `file_name` is for the errors.
ParsedUsers parse_users(std::string_view text, std::string_view file_name, NewChannels channels);
std::string format_users(const Users& users);

// For a file's line. It quotes the rule only if that is a command's or a category's.
std::string describe_safely(const RuleError& error);

}  // namespace stele::acl
