// The leases that proxies hold, and the retired slabs that wait for them. No I/O and no clock.
//
// A retired slab is let go only when every session has acknowledged it or has lapsed, and a session
// that lapsed without acknowledging is ended for good. No renewal reaches more than one lease past
// a retirement that the session has not acknowledged, so that is the longest that a slab waits.
//
// Every session must hear of every slab, and answer. So while free slabs are plentiful, retired
// ones are gathered for up to a quarter of a lease and announced together.
#pragma once

#include <deque>
#include <list>
#include <optional>
#include <span>

#include "common/protocol/descriptor.h"
#include "server/records/arena.h"

namespace stele::server {

class Sessions {
 public:
  // The way to a session's proxy. Neither call may use the Sessions.
  class Link {
   public:
    virtual void announce(std::span<const protocol::Retirement> retirements) = 0;
    // The session is gone, and its handle with it.
    virtual void ended() = 0;

   protected:
    ~Link() = default;
  };

  struct Session {
    Link* link;  // null once the connection is gone, which is no acknowledgement
    // Until its first renewal a session is granted nothing, so no slab waits for it.
    bool leased = false;
    int64_t lapses_ns = 0;
    uint64_t acknowledged = 0;
    // Earlier than the lapse if the proxy has given up its lease, or was not told of the last.
    int64_t reads_until_ns = 0;
  };

  Sessions(Arena& arena, int64_t lease_ns) : arena_(arena), lease_ns_(lease_ns) {}

  Session& attach(Link& link) { return sessions_.emplace_back(Session{&link}); }
  // The caller forgets the handle. The session counts until its lease has lapsed.
  static void detach(Session& session) { session.link = nullptr; }
  // Returns the length of the lease granted.
  int64_t renew(Session& session, int64_t now_ns);
  void acknowledge(Session& session, uint64_t sequence);

  // Whether advance() should be called now. It must also be called now and then.
  bool has_work() const { return acknowledged_ || batch_is_full(); }
  // Announces newly retired slabs and lets go of those that may be reused. If some must wait,
  // returns when to call again at the latest.
  std::optional<int64_t> advance(int64_t now_ns);

  size_t size() const { return sessions_.size(); }
  bool any_may_read(int64_t now_ns) const;

 private:
  struct Waiting {
    Ref<Slab> hold;
    uint64_t sequence;
    int64_t announced_ns;
  };

  bool batch_is_full() const;
  void announce_retired(int64_t now_ns);
  bool behind(const Session& session) const {
    return session.leased && session.acknowledged < last_sequence_;
  }

  Arena& arena_;
  int64_t lease_ns_;
  std::list<Session> sessions_;
  std::deque<Waiting> waiting_;  // by sequence, with no gaps; at most one for each slab
  uint64_t last_sequence_ = 0;
  int64_t announced_ns_ = 0;
  bool acknowledged_ = false;  // since advance()
};

}  // namespace stele::server
