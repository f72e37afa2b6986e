// Tells proxies of changes to the users, and knows when none of them goes by the old ones any more.
// No I/O and no clock.
//
// A proxy trusts what it knows for one lease from each heartbeat that is answered, and a notice
// comes before any later answer. So one that does not acknowledge, or has gone, is waited for until
// the lease of its last heartbeat is over.
#pragma once

#include <string_view>
#include <unordered_map>

#include "server/access/access.h"

namespace stele::server {

class UserFeed {
 public:
  // The way to one proxy thread. It must leave before it is destroyed, and not within these.
  class Link {
   public:
    virtual void announce_users(int64_t sequence, bool in_use, std::string_view changes) = 0;
    // The default user has changed, and this proxy cannot be told.
    virtual void dismiss() = 0;

   protected:
    ~Link() = default;
  };

  explicit UserFeed(int64_t lease_ns) : lease_ns_(lease_ns) {}

  // The proxy has been told of all the users, if it `knows_users` at all.
  void join(Link& link, bool knows_users);
  void leave(Link& link);
  // These two ignore a link that has not joined.
  void note_heartbeat(Link& link, int64_t now_ns);
  void acknowledge(Link& link, int64_t sequence);

  // Before any heartbeat is answered, and after each batch of commands.
  void publish_changes(Access& access) {
    if (!access.changed().empty()) publish(access);
  }
  bool in_force(int64_t now_ns) const;

 private:
  struct Member {
    bool knows_users = false;
    int64_t trusts_until_ns = 0;
    int64_t outdated_until_ns = 0;  // zero if it has acknowledged the last notice
  };

  void publish(Access& access);

  int64_t lease_ns_;
  int64_t sequence_ = 0;
  std::unordered_map<Link*, Member> members_;
  Member departed_;  // the latest times of all that have left
};

}  // namespace stele::server
