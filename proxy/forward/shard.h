// One server, as one thread's commands see it: whether they can go there, and how to connect.
//
// Its session judges that. When the server is unreachable or has moved, the shard fails every
// connection to it, so commands never go on to one server while reads go to another.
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

namespace stele::proxy {

// What one thread knows of CLIENT PAUSE at its servers.
struct Pauses {
  size_t shards = 0;      // that are paused
  Registry<Waiter> held;  // all are woken at each change
};

class Shard final : Session::Observer {
 public:
  Shard(net::Loop& loop, Session& session, int64_t timeout_ns, Pauses& pauses);

  size_t index() const { return session_.shard(); }
  net::Loop& loop() { return loop_; }
  Session& session() { return session_; }
  bool ready() const { return session_.ready(); }
  bool is_stele() const { return session_.connection().greeting().version != 0; }
  // Whether a client can listen here as well as at other shards.
  bool mirrors() const { return session_.offers(protocol::Capability::kListen); }
  bool has_users() const { return session_.offers(protocol::Capability::kUsers); }
  protocol::Pause pause() const { return session_.pause(); }
  std::string unreachable_error(std::string_view why) const;

  // They are woken when the shard becomes ready or an attempt to reach it fails.
  Registry<Waiter>& waiters() { return waiters_; }
  Registry<Connection>& connections() { return connections_; }
  Watchdog& watchdog() { return watchdog_; }

  // Connects, queues what must precede any command, and returns how many replies that will bring.
  // A Stele server is told the database and protocol by the caller.
  size_t connect(net::Link& link, int db, resp::Protocol protocol);
  // Has a new connection's further commands run as this user. It brings no reply.
  void act_as(std::string_view user, resp::Output& requests) const;
  // The user that they run as otherwise.
  std::string_view own_user() const { return session_.connection().user(); }

 private:
  void on_greeted(Session& session) override;
  void on_ready() override { wake_waiters(); }
  void on_unreachable() override;
  void on_pause_changed(const std::shared_ptr<void>& unfinished) override;
  void fail_connections(std::string_view why);
  void wake_waiters();

  net::Loop& loop_;
  Session& session_;
  int64_t timeout_ns_;
  Pauses& pauses_;
  bool paused_ = false;
  std::string last_endpoint_;
  Registry<Waiter> waiters_;
  Registry<Connection> connections_;
  Watchdog watchdog_{loop_, session_, connections_, timeout_ns_};
};

// One shard for each of a thread's sessions.
class Shards {
 public:
  Shards(net::Loop& loop, const SessionSet& sessions, int64_t timeout_ns);

  size_t size() const { return shards_.size(); }
  Shard& operator[](size_t index) const { return *shards_[index]; }
  const protocol::SlotMap& slots() const { return slots_; }
  Pauses& pauses() const { return pauses_; }
  // Of those that are up.
  bool all_mirror() const;
  // Of all, up or not.
  bool all_have_users() const;

 private:
  const protocol::SlotMap& slots_;
  mutable Pauses pauses_;
  std::vector<std::unique_ptr<Shard>> shards_;
};

}  // namespace stele::proxy
