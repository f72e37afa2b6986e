// What a server tells a proxy of its users: all of them with its greeting, and later those that
// change. It holds no password and no hash; a proxy asks the server about each one that it is
// given.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/acl/users.h"

namespace stele::acl {

struct Notice {
  bool changes(std::string_view name) const;

  std::string own_user;  // the one that the proxy has logged in as
  bool in_use = false;   // whether there is more to the users than requirepass
  std::vector<User> users;
  std::vector<std::string> removed;
};

// The same for every proxy, so it is made once. A name that `users` lacks has been removed.
std::string format_changes(const Users& users, std::span<const std::string> names);
std::string format_notice(std::string_view own_user, bool in_use, std::string_view changes);
// Nothing if it is malformed. A rule for a command that this build does not know is left out, since
// no such request gets as far as being authorized.
std::optional<Notice> parse_notice(std::string_view bytes);

}  // namespace stele::acl
