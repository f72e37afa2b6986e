// One server: the store, the engine, the export and the connections, and the background work that
// runs between commands. All of it is on one thread, and all its I/O goes through the Loop, but for
// snapshots, whose files have a thread of their own.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/connection/client_memory.h"
#include "common/net/loop.h"
#include "server/cluster/node.h"
#include "server/config/config.h"
#include "server/connection.h"
#include "server/engine/engine.h"
#include "server/export/export.h"
#include "server/persistence/loader.h"
#include "server/persistence/saver.h"
#include "server/replication/replica.h"
#include "server/store/compactor.h"
#include "server/store/store.h"

namespace stele::server {

class Server final : Host, Connection::Owner, Node::Owner {
 public:
  // Gives a free slab's pages back to the system. They may read as zeros afterwards.
  using ReturnPages = std::function<void(std::span<char>)>;

  // The loop, the arena and the exporters must outlive it. No predecessor may still be taking
  // commands at its address: it stays silent until any lease from that one has run out.
  // Without `return_pages`, the arena keeps every page that it has used. With a coordinator, which
  // must outlive it too, it joins that cluster.
  Server(net::Loop& loop, Config config, std::span<char> arena,
         std::span<const std::unique_ptr<rdma::Exporter>> exporters, ReturnPages return_pages = {},
         cluster::Coordinator* coordinator = nullptr, rdma::stream::Setup writes = {});
  ~Server();

  // It should stop the loop. `error` is empty unless the server cannot start or has been expelled
  // from its cluster.
  std::function<void(const std::string& error)> on_shutdown;
  // As SHUTDOWN does, after a last snapshot if one is due. In a cluster it hands over first.
  void stop();

  void accept(std::unique_ptr<net::Stream> stream);

  Store& store() { return store_; }
  Engine& engine() { return engine_; }
  std::vector<std::string> fabrics() const { return export_.greeting().fabrics; }

 private:
  int64_t now_ns() override { return loop_.now_ns(); }
  int64_t unix_us() override { return loop_.unix_us(); }
  void serve_others() override { loop_.poll(); }
  void keep_alive() override {
    if (node_) node_->keep_alive();
  }
  void tick_by(int64_t at_ns) override;
  void on_flushed_all() override { saver_.on_flushed_all(); }
  std::string persistence_info() override {
    return load_report_.info(engine_.loading()) + saver_.info();
  }
  std::string replication_info() override {
    return node_ ? node_->report().replication_info() : replica_.info();
  }
  std::string stele_info() override;

  void after_commands() override;
  void on_memory_changed(size_t from_bytes, size_t to_bytes) override;
  void release(Connection& connection) override;

  void on_founding() override { load_snapshot(); }
  void on_copy_changed(bool whole) override { saver_.set_data_missing(!whole); }
  void on_expelled(const std::string& why) override;

  void load_snapshot();
  void finish_stopping();
  void shut_down(const std::string& error);
  void restrict_proxies();
  void evict_clients_if_due();
  void begin_serving();
  void tick();
  bool has_work();
  void work();

  net::Loop& loop_;
  Config config_;
  Store store_;
  Compactor compactor_;
  Export export_;
  ReturnPages return_pages_;

  std::unique_ptr<net::Timer> quiet_timer_;  // null once it serves
  std::unique_ptr<net::Timer> tick_timer_;
  std::unique_ptr<net::Timer> work_timer_;
  int64_t next_tick_ns_ = 0;
  int64_t next_cleanup_ns_ = 0;
  bool expiry_due_ = false;
  connection::ClientMemory client_memory_;

  Engine engine_;
  BackgroundThread background_;
  LoadReport load_report_;
  const Loader::Context load_context_{loop_, engine_, background_, load_report_};
  Saver saver_{loop_, engine_, background_, [this] { finish_stopping(); }};
  Replica replica_{load_context_, saver_};
  std::unique_ptr<Node> node_;  // null outside a cluster
  std::string expulsion_;
  std::unique_ptr<Loader> loader_;  // at the start, or when it founds a shard
  std::unordered_map<Connection*, std::unique_ptr<Connection>> connections_;
  std::vector<std::unique_ptr<Connection>> released_;
};

}  // namespace stele::server
