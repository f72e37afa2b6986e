// The users as one thread knows them from its servers.
//
// Servers do not talk to each other, so they may disagree. A user then exists only if all that have
// been heard from have it, and may do only what all of them allow, to it and to the proxy's own
// user. What a server that has gone silent last said still counts. In a cluster each shard has one
// voice, that of its latest primary, for as long as it has slots.
//
// Servers give out no hashes. A user here has those that the servers have accepted since it last
// changed, and its `serial` tells that version from any other.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/acl/users.h"
#include "common/base/registry.h"
#include "proxy/forward/waiter.h"
#include "proxy/session/session_set.h"

namespace stele::proxy {

class UserView final : Session::Observer, SessionSet::Observer {
 public:
  class Owner {
   public:
    // The server is told that the change is known once this returns.
    virtual void on_users_changed() = 0;

   protected:
    ~Owner() = default;
  };

  // All three must outlive it.
  UserView(const Config& config, SessionSet& sessions, Owner& owner);

  const acl::Users& users() const { return users_; }
  // Whether any server has been heard from.
  bool heard() const { return heard_; }
  // Whether there is, or is expected to be, more to the users than a password. If not, the default
  // user may do anything, and has the proxy's requirepass.
  bool in_use() const { return in_use_; }
  // Whether some server has vouched for its users within a lease.
  bool current(int64_t now_ns) const { return now_ns < current_until_ns_; }
  // They are woken when that may have changed.
  Registry<Waiter>& waiters() { return waiters_; }

  // Whether only the servers can tell if it opens the user.
  bool must_verify(const acl::User& user, std::string_view hash) const;
  void accept_hash(const acl::User& user, std::string hash);

 private:
  struct Server {
    bool in_use = false;
    std::string own_user;
    std::map<std::string, acl::User, std::less<>> users;  // empty until it is heard from
  };

  void on_session_added(Session& session) override;
  void on_map_changed() override;
  void on_users(Session& session, const acl::Notice& notice, bool complete) override;
  void on_users_confirmed(int64_t until_ns) override;
  void on_unreachable() override { wake_waiters(); }

  // `changed` says of each user whether it has been replaced. The users of a shard that has lost
  // its slots are kept until some other has been heard.
  void forget_idle_shards(std::map<std::string, bool>& changed);
  void publish(std::map<std::string, bool>& changed);
  std::optional<acl::User> merged(std::string_view name) const;
  // `replaced`: its clients logged in as an earlier user of that name.
  void refresh(std::string_view name, bool replaced);
  void wake_waiters();

  const Config& config_;
  const ClusterMap& map_;
  Owner& owner_;
  std::vector<Server> servers_;
  acl::Users users_;
  bool heard_ = false;
  bool in_use_;
  bool default_by_servers_ = false;  // its passwords are theirs, and not requirepass
  int64_t last_serial_ = 0;
  int64_t current_until_ns_ = 0;
  Registry<Waiter> waiters_;
};

}  // namespace stele::proxy
