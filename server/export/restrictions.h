// Tells proxies of the server's restriction, and knows when it holds at all of them. No I/O and no
// clock.
//
// A proxy obeys once it has given up its lease, if reads are forbidden, and all that it sent before
// on shared connections has been answered. One that is frozen, or too old to be told, is waited for
// no longer than a lease, after which it cannot read either.
#pragma once

#include <unordered_map>

#include "common/protocol/messages.h"
#include "server/export/sessions.h"

namespace stele::server {

class Restrictions {
 public:
  // The way to one proxy thread. It must leave before it is destroyed.
  class Link {
   public:
    virtual void announce(const protocol::RestrictionNotice& notice) = 0;

   protected:
    ~Link() = default;
  };

  Restrictions(const Sessions& sessions, int64_t lease_ns)
      : sessions_(sessions), lease_ns_(lease_ns) {}

  void join(Link& link);
  void leave(Link& link) { obeyed_.erase(&link); }
  // Returns whether that is the current notice.
  bool obey(Link& link, int64_t sequence);

  const protocol::Restriction& current() const { return notice_.restriction; }
  void impose(const protocol::Restriction& restriction, int64_t now_ns);
  bool in_force(int64_t now_ns) const;

 private:
  const Sessions& sessions_;
  int64_t lease_ns_;
  protocol::RestrictionNotice notice_{.sequence = 0};
  int64_t deadline_ns_ = 0;
  std::unordered_map<Link*, int64_t> obeyed_;  // the last sequence of each
};

}  // namespace stele::server
