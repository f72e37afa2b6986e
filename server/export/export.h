// What the server offers to proxies as a whole: its fabrics, their sessions, and the pushes that
// keep those current. It belongs to the server's one thread, and must outlive every connection.
#pragma once

#include <memory>
#include <span>

#include "common/net/loop.h"
#include "common/protocol/messages.h"
#include "rdma/stream/hub.h"
#include "server/config/config.h"
#include "server/export/exporters.h"
#include "server/export/followers.h"
#include "server/export/restrictions.h"
#include "server/export/sessions.h"
#include "server/export/topology_feed.h"
#include "server/export/user_feed.h"
#include "server/store/store.h"

namespace stele::server {

class Export {
 public:
  // The first four must outlive it.
  Export(net::Loop& loop, const Config& config, Store& store,
         std::span<const std::unique_ptr<rdma::Exporter>> exporters, rdma::stream::Setup writes);

  protocol::Greeting greeting() const;
  int64_t lease_ns() const { return static_cast<int64_t>(config_.lease_ms) * kMillisecond; }

  // Grants the session a lease, of `longest_ns` at most.
  protocol::Renewal renew(Sessions::Session& session, int64_t longest_ns);

  // Sends what updates have made due: new descriptors, and retired slabs. It is cheap if there is
  // nothing, and may be called in a script's pause.
  void push_changes();
  // Lets go of the slabs that no session holds up any longer, and of the sessions that have lapsed.
  void advance_sessions();

  Exporters& exporters() { return exporters_; }
  rdma::stream::Hub& streams() { return streams_; }
  Sessions& sessions() { return sessions_; }
  Restrictions& restrictions() { return restrictions_; }
  UserFeed& users() { return users_; }
  TopologyFeed& topology() { return topology_; }
  Followers& followers() { return followers_; }

 private:
  net::Loop& loop_;
  const Config& config_;
  Store& store_;
  Exporters exporters_;
  rdma::stream::Hub streams_;
  Sessions sessions_;
  Restrictions restrictions_{sessions_, lease_ns()};
  UserFeed users_{lease_ns()};
  TopologyFeed topology_;
  Followers followers_;
  std::unique_ptr<net::Timer> lapse_timer_;
  int64_t next_lapse_ns_ = 0;  // zero: the timer is not set
  uint64_t evicted_keys_ = 0;  // as of the last renewal
  int64_t evicting_until_ns_ = 0;
};

}  // namespace stele::server
