// The server's users, and which of them have changed since the proxies were last told. It knows no
// client: whoever changes a user must deal with those that are logged in as it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/acl/users.h"
#include "server/config/config.h"

namespace stele::server {

class Access {
 public:
  // Reads the aclfile, and throws as configured_users() does. Serials start at `first_serial`,
  // which must be greater than any of an earlier run.
  Access(const Config& config, int64_t first_serial);

  const acl::Users& users() const { return users_; }
  // Whether there is more to the users than requirepass.
  bool in_use() const;
  // False for as long as every client's user has been one that may do anything.
  bool restricts() const { return restricts_; }
  // That user, or else one of that name that may do nothing.
  acl::UserRef find_or_powerless(std::string_view name);

  // Changes it in place, or adds it.
  void set(acl::User user);
  bool remove(std::string_view name);
  // As ACL LOAD does: the default user is changed in place, and every other is a new one.
  void replace_all(std::vector<acl::User> users);

  // It rises with each change.
  uint64_t version() const { return version_; }
  // Whether they are those of the server's settings, and have never been changed.
  bool as_started() const { return as_started_; }
  // Makes them those of another server, serials and all, so that no proxy notices a failover. If
  // those are as that server started with them, it keeps its own and takes only the serials: a
  // rolling restart can then change them.
  void copy(std::vector<acl::User> users, bool as_started);

  const std::set<std::string>& changed() const { return changed_; }
  // These two are as acl::format_changes() gives them.
  std::string take_changes();
  const std::string& all_as_changes();

 private:
  void note_change(std::string_view name);

  const acl::User plain_default_;
  acl::Users users_{plain_default_};
  std::vector<acl::User> at_start_;
  int64_t next_serial_;
  uint64_t version_ = 0;
  bool as_started_ = true;
  bool restricts_ = false;
  std::set<std::string> changed_;
  std::string all_;  // empty if it is out of date
};

}  // namespace stele::server
