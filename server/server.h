// One server: the store, the engine, the sessions and the connections, and the background work that
// runs between commands. All of it is on one thread, and all its I/O goes through the Loop.
#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/net/loop.h"
#include "common/protocol/messages.h"
#include "server/config/config.h"
#include "server/engine/engine.h"
#include "server/export/exporters.h"
#include "server/export/sessions.h"
#include "server/store/compactor.h"
#include "server/store/store.h"

namespace stele::server {

class Connection;

class Server final : public Host {
 public:
  // The loop, the arena and the exporters must outlive it. No predecessor may still be taking
  // commands at its address: it stays silent until any lease from that one has run out.
  Server(net::Loop& loop, Config config, std::span<char> arena,
         std::span<const std::unique_ptr<rdma::Exporter>> exporters);
  ~Server();

  void accept(std::unique_ptr<net::Stream> stream);
  // From a connection that has closed.
  void release(Connection& connection);
  // Starts whatever background work a batch of commands has made due.
  void after_commands();

  protocol::Greeting greeting() const;
  bool owns(std::string_view key) const {
    return owns_all_slots_ || config_.slots[protocol::slot_of(key)];
  }

  net::Loop& loop() { return loop_; }
  const Config& config() const { return config_; }
  Store& store() { return store_; }
  Engine& engine() { return engine_; }
  Sessions& sessions() { return sessions_; }
  Exporters& exporters() { return exporters_; }

  int64_t now_ns() override { return loop_.now_ns(); }
  int64_t unix_us() override { return loop_.unix_us(); }
  void serve_others() override { loop_.poll(); }
  void tick_by(int64_t at_ns) override;
  std::string stele_info() override;

 private:
  void begin_serving();
  void tick();
  void work();
  void advance_sessions();

  net::Loop& loop_;
  Config config_;
  bool owns_all_slots_;
  Store store_;
  Compactor compactor_;
  Sessions sessions_;
  Exporters exporters_;

  std::unique_ptr<net::Timer> quiet_timer_;  // null once it serves
  std::unique_ptr<net::Timer> tick_timer_;
  std::unique_ptr<net::Timer> work_timer_;
  std::unique_ptr<net::Timer> lapse_timer_;
  int64_t next_tick_ns_ = 0;
  int64_t next_lapse_ns_ = 0;
  int64_t next_housekeeping_ns_ = 0;
  bool expiry_due_ = false;

  Engine engine_;
  std::unordered_map<Connection*, std::unique_ptr<Connection>> connections_;
  std::vector<std::unique_ptr<Connection>> released_;
};

}  // namespace stele::server
