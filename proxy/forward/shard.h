// One server, as one thread sees it: the session, the shared upstreams, the tunnels, and the
// clients that wait for it to become ready.
#pragma once

#include <array>
#include <memory>
#include <set>
#include <unordered_set>
#include <vector>

#include "common/connection/identity.h"
#include "common/protocol/databases.h"
#include "proxy/forward/upstream.h"
#include "proxy/reader/session.h"
#include "proxy/tunnel/tunnel.h"

namespace stele::proxy {

class Shard final : Session::Observer {
 public:
  Shard(Worker& worker, size_t index, const ServerConfig& server);

  size_t index() const { return index_; }
  const net::Address& address() const { return server_.address; }
  net::Loop& loop();
  Session& session() { return session_; }
  bool ready() const { return session_.ready(); }
  bool is_stele() const { return session_.greeting().version != 0; }
  std::string unreachable_error(std::string_view why) const;

  // The client is woken when the shard becomes ready or an attempt to reach it fails.
  void notify(uint64_t client_id) { waiting_.insert(client_id); }
  void forget(uint64_t client_id) { waiting_.erase(client_id); }
  uint64_t failed_attempts() const { return failed_attempts_; }

  Upstream& upstream(int db, resp::Protocol protocol, Lane lane);
  // Call it after queueing a write of `key` on `upstream`. If the key has been read since its last
  // write, its new descriptor is asked for right behind that, to come with the write's reply.
  void keep_warm(Upstream& upstream, int db, std::string_view key);
  std::unique_ptr<Tunnel> take_tunnel();
  // It must be settled, and have no state left.
  void return_tunnel(std::unique_ptr<Tunnel> tunnel);
  // Closes some of the idle tunnels.
  void trim();

  // For upstreams and tunnels. Connects, queues what must precede any command, and returns how many
  // replies that will bring. A Stele server is told the database and protocol by the caller.
  size_t connect(net::Link& link, int db, resp::Protocol protocol);
  std::unordered_set<Tunnel*>& tunnels() { return tunnels_; }

 private:
  void on_greeted() override;
  void on_ready() override { wake_waiting(); }
  void on_unreachable() override;
  void drop_connections(std::string_view why);
  void wake_waiting();

  Worker& worker_;
  size_t index_;
  const ServerConfig& server_;
  Session session_;
  std::string last_endpoint_;
  std::array<std::unique_ptr<Upstream>, size_t{protocol::kDatabases} * 2 * 3> upstreams_;
  std::unordered_set<Tunnel*> tunnels_;
  std::vector<std::unique_ptr<Tunnel>> idle_tunnels_;
  std::set<uint64_t> waiting_;
  uint64_t failed_attempts_ = 0;
};

}  // namespace stele::proxy
