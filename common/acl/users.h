// The users that a server, or a thread of a proxy, goes by. There is always a default one.
//
// A client holds a pointer to its user, and so sees each change to it at once. The pointer stays
// valid when the user is removed or replaced; whoever does that must then deal with its clients.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/acl/user.h"

namespace stele::acl {

using UserRef = std::shared_ptr<const User>;

class Users {
 public:
  explicit Users(User default_user) { add(std::move(default_user)); }
  Users(const Users&) = delete;
  Users& operator=(const Users&) = delete;

  // Null if there is none.
  UserRef find(std::string_view name) const;
  const UserRef& default_user() const { return default_; }
  // False once it has been removed or replaced.
  bool holds(const User& user) const { return find(user.name).get() == &user; }
  // By name.
  std::vector<UserRef> all() const;
  size_t size() const { return users_.size(); }

  // It replaces any user of that name.
  void add(User user);
  // Changes the user of that name in place, or else adds it.
  void update(User user);
  // Not the default one. Returns whether there was such a user.
  bool remove(std::string_view name);

 private:
  std::map<std::string, std::shared_ptr<User>, std::less<>> users_;
  UserRef default_;
};

}  // namespace stele::acl
