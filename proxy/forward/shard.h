// One server, as one thread's commands see it: whether they can go there, and how to connect.
//
// Its session judges that. When the server is unreachable or has moved, the shard fails every
// connection to it, so commands never go on to one server while reads go to another. In a
// cluster it is whichever server is the shard's primary, and each server refuses what is not its
// own.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/registry.h"
#include "common/net/link.h"
#include "common/resp/writer.h"
#include "proxy/forward/waiter.h"
#include "proxy/forward/watchdog.h"
#include "proxy/session/session_set.h"
#include "rdma/stream/hub.h"

namespace stele::proxy {

// What one thread knows of CLIENT PAUSE at its servers.
struct Pauses {
  size_t shards = 0;      // that are paused
  Registry<Waiter> held;  // all are woken at each change
};

class Shard final : Session::Observer {
 public:
  Shard(rdma::stream::Hub& streams, Session& session, int64_t timeout_ns, Pauses& pauses);

  size_t index() const { return session_.shard(); }
  net::Loop& loop() { return streams_.loop(); }
  Session& session() { return session_; }
  bool ready() const { return session_.ready(); }
  bool in_cluster() const { return session_.map().followed(); }
  // Whether it is a cluster's shard that has no slots, and so is never ready().
  bool idle() const { return in_cluster() && !session_.map().has_slots(index()); }
  bool is_stele() const { return session_.connection().greeting().version != 0; }
  // Whether a client can listen here as well as at other shards.
  bool mirrors() const { return session_.offers(protocol::Capability::kListen); }
  bool has_users() const { return session_.offers(protocol::Capability::kUsers); }
  protocol::Pause pause() const { return session_.pause(); }
  std::string unreachable_error(std::string_view why) const;
  std::string unreachable_error() const { return unreachable_error(session_.why_unready()); }

  // They are woken when the shard becomes ready or an attempt to reach it fails. In a cluster,
  // also when any other becomes ready, or the map changes.
  Registry<Waiter>& waiters() { return waiters_; }
  void wake_waiters();
  Registry<Connection>& connections() { return connections_; }
  Watchdog& watchdog() { return watchdog_; }

  // Connects, queues what must precede any command, and returns how many replies that will bring.
  // A Stele server is told the database and protocol by the caller.
  size_t connect(net::Link& link, int db, resp::Protocol protocol, rdma::stream::RingSize rings);
  // Has a new connection's further commands run as this user. It brings no reply.
  void act_as(std::string_view user, resp::Output& requests) const;
  // The user that they run as otherwise.
  std::string_view own_user() const { return session_.connection().user(); }

  // These two are for a connection in a cluster, which keeps `told`: the version of the map that it
  // last named, or at first a negative one. The first comes before each command.
  void name_map(int64_t& told, resp::Output& requests) const {
    if (told != session_.map().version()) write_expectation(told, requests);
  }
  void take_redirection(std::string_view reply, int64_t told);

 private:
  void on_greeted(Session& session) override;
  void on_primary_changed(const FormerPrimary& former) override;
  void on_ready() override { wake_waiters(); }
  void on_unreachable() override;
  void on_pause_changed(const std::shared_ptr<void>& unfinished) override;
  void fail_connections(std::string_view why);
  void write_expectation(int64_t& told, resp::Output& requests) const;

  rdma::stream::Hub& streams_;
  Session& session_;
  int64_t timeout_ns_;
  Pauses& pauses_;
  bool paused_ = false;
  std::string last_endpoint_;
  Registry<Waiter> waiters_;
  Registry<Connection> connections_;
  Watchdog watchdog_{streams_.loop(), session_, connections_, timeout_ns_};
};

// One shard for each of a thread's sessions.
class Shards final : SessionSet::Observer, Session::Observer {
 public:
  // All three must outlive it.
  Shards(rdma::stream::Hub& streams, const Config& config, SessionSet& sessions);

  // It grows as a cluster does.
  size_t size() const { return shards_.size(); }
  Shard& operator[](size_t index) const { return *shards_[index]; }
  const protocol::SlotMap& slots() const { return slots_; }
  const ClusterMap& map() const { return map_; }
  bool in_cluster() const { return map_.followed(); }
  // Whether the keys are spread over more than one.
  bool several() const { return (in_cluster() ? map_.shards_with_slots().size() : size()) > 1; }
  int64_t timeout_ns() const { return config_.shard_timeout_ns(); }
  Pauses& pauses() const { return pauses_; }
  // Of those that are up.
  bool all_mirror() const;
  // Of all, up or not.
  bool all_have_users() const;

 private:
  void on_session_added(Session& session) override;
  void on_map_changed() override;
  void on_ready() override;

  rdma::stream::Hub& streams_;
  const Config& config_;
  const protocol::SlotMap& slots_;
  const ClusterMap& map_;
  mutable Pauses pauses_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace stele::proxy
