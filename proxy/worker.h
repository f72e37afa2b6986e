// One thread of the proxy: it builds the reader, the ways to the servers and the clients, and owns
// them. Workers share nothing but the WorkerGroup, and reach each other only by posting to each
// other's loops.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "common/connection/client_memory.h"
#include "proxy/bypass/stats.h"
#include "proxy/frontend/client.h"

namespace stele::proxy {

class Worker;

// What the workers of one process have in common. Only the atomics and the log change once they
// run.
struct WorkerGroup {
  // Client ids start from `random`, since servers tell the clients of all proxies apart by them.
  WorkerGroup(Config settings, uint64_t random)
      : config(std::move(settings)), next_client_id((random % (1 << 20) + 1) << 32) {}

  const Config config;  // as at the start
  std::vector<Worker*> workers;
  Abort abort;
  RefusalLog refusals;
  MonitorCount monitors;
  std::atomic<uint64_t> next_client_id;
  std::atomic<size_t> clients = 0;
};

class Worker final : Thread, Client::Owner, UserView::Owner {
 public:
  // It adds itself to the group. The loop and the group must outlive it, and so must `bypass`,
  // which is null if that is off.
  Worker(net::Loop& loop, WorkerGroup& group, Endpoints best_first, BypassStats* bypass = nullptr,
         rdma::stream::Setup writes = {});

  void accept(std::unique_ptr<net::Stream> stream);
  const Stats& stats() const { return stats_; }

 private:
  struct Visit;

  void visit_all(std::function<void(Thread&)> each, std::function<void()> done) override;
  int64_t now_ns() override { return loop_.now_ns(); }
  void for_each_client(const std::function<void(const connection::ClientReport&)>& each) override;
  connection::ClientReport client_report(uint64_t id) override { return clients_.at(id).report(); }
  bool prepare_receiver(uint64_t id) override;
  void kill_client(uint64_t id) override;
  void configure(std::span<const std::string> pairs) override;
  void add_to(ProxyReport& report) override;
  void reset_stats() override;
  void on_users_changed() override;
  void on_closed(uint64_t id) override;
  void on_memory_changed(size_t from_bytes, size_t to_bytes) override;

  // Any thread may call this one.
  void post_visit(const std::shared_ptr<Visit>& visit);
  void continue_visit(const std::shared_ptr<Visit>& visit);
  static void end_part(const std::shared_ptr<Visit>& visit);
  void evict_if_due();
  void evict(std::span<const uint64_t> ids);
  void run_maintenance();

  net::Loop& loop_;
  WorkerGroup& group_;
  size_t index_;
  BypassStats* bypass_;
  std::unique_ptr<net::Timer> maintenance_timer_;
  std::shared_ptr<Visit> visit_;                        // the one that is running here now
  std::map<uint64_t, std::shared_ptr<Visit>> killers_;  // by the client that each waits for
  connection::ClientMemory client_memory_;
  bool evicting_ = false;

  // Each of these may point into those above it.
  Config config_;  // with what CONFIG SET has changed
  Stats stats_;
  Errors errors_;
  Reader reader_;
  rdma::stream::Hub streams_;
  Shards shards_;
  UserView users_{config_, reader_.sessions(), *this};
  UpstreamPool upstreams_;
  TunnelPool tunnels_{rdma::stream::RingSize::kSmall};
  Uploader uploader_;
  ReplyBurst burst_{loop_};
  std::map<uint64_t, Client> clients_;
};

}  // namespace stele::proxy
