// One thread of the proxy: a loop, an endpoint on each fabric, a session with each server, its own
// caches, and its share of the clients. Workers share nothing but the WorkerGroup, and reach each
// other only by posting to each other's loops.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "common/protocol/slot_map.h"
#include "proxy/config/config.h"
#include "proxy/forward/shard.h"
#include "proxy/frontend/client.h"
#include "proxy/frontend/read_run.h"
#include "proxy/reader/descriptor_cache.h"
#include "proxy/reader/fabric_port.h"
#include "proxy/reader/near_cache.h"
#include "proxy/reader/value_memory.h"

namespace stele::proxy {

// What the workers of one process have in common. Only the atomics change once they run.
struct WorkerGroup {
  // Client ids start from `random`, since servers tell the clients of all proxies apart by them.
  WorkerGroup(Config settings, uint64_t random)
      : config(std::move(settings)), next_client_id((random % (1 << 20) + 1) << 32) {}

  const Config config;
  std::vector<Worker*> workers;
  // Ends the process with an error. It may be empty.
  std::function<void(const std::string& why)> abort;
  std::atomic<uint64_t> next_client_id;
  std::atomic<size_t> clients = 0;
};

class Worker {
 public:
  // It adds itself to the fleet. The loop and the fleet must outlive it.
  Worker(net::Loop& loop, WorkerGroup& fleet,
         std::vector<std::unique_ptr<rdma::Endpoint>> best_first);
  ~Worker();

  void accept(std::unique_ptr<net::Stream> stream);
  // From a client that has closed.
  void release(Client& client);
  Client* find_client(uint64_t id);
  const std::map<uint64_t, Ref<Client>>& clients() const { return clients_; }

  // Runs `each` on every worker's thread, one after another, and then `done` here. The client is
  // suspended meanwhile. Neither may hold anything that belongs to one thread.
  void visit_all(Client& client, std::function<void(Worker&)> each,
                 std::function<void(Client&)> done);

  // Why nothing can be read one-sided from that owner, as protocol::SlotMap names it; kNone if it
  // can.
  Fallback read_obstacle(int owner, int64_t now_ns) const {
    if (owner < 0) return Fallback::kNoFabric;
    const LeaseState& lease = shards_[owner]->session().lease();
    if (lease.running(now_ns)) return Fallback::kNone;
    return lease.session() == 0 ? Fallback::kNoFabric : Fallback::kLease;
  }

  // The run that take_spare_run() will give.
  ReadRun& spare_run();
  ReadRun& take_spare_run();
  void return_run(ReadRun& run) { spare_runs_.push_back(&run); }

  // For sessions.
  uint32_t new_session_id() { return ++last_session_id_; }
  void claim_slots(size_t shard, const protocol::SlotSet& slots);
  void require_named_fabric(const net::Address& server, const std::vector<std::string>& offered,
                            bool at_start);
  bool just_started() { return loop_.now_ns() - started_ns_ < kSecond / 2; }
  int64_t server_timeout_ns() const {
    return static_cast<int64_t>(config().server_timeout_ms) * kMillisecond;
  }

  net::Loop& loop() { return loop_; }
  const Config& config() const { return fleet_.config; }
  size_t index() const { return index_; }
  const std::vector<std::unique_ptr<FabricPort>>& ports() const { return ports_; }
  const std::vector<std::unique_ptr<Shard>>& shards() const { return shards_; }
  const protocol::SlotMap& slots() const { return slots_; }
  DescriptorCache& descriptors() { return descriptors_; }
  NearCache& near_cache() { return near_cache_; }
  ReplyMemory& reply_memory() { return reply_memory_; }
  // How many are under way.
  size_t& uploads() { return uploads_; }
  Stats& stats() { return stats_; }
  void reset_stats();

 private:
  struct Visit;

  void continue_visit(const std::shared_ptr<Visit>& visit);
  void keep_house();

  net::Loop& loop_;
  WorkerGroup& fleet_;
  size_t index_;
  int64_t started_ns_;
  Stats stats_;
  protocol::SlotMap slots_;
  ReplyMemory reply_memory_;
  size_t uploads_ = 0;
  uint32_t last_session_id_ = 0;
  std::unique_ptr<net::Timer> housekeeping_;

  // Each of these may point into those above it.
  NearCache near_cache_;
  DescriptorCache descriptors_;
  std::vector<std::unique_ptr<FabricPort>> ports_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::map<uint64_t, Ref<Client>> clients_;
  std::vector<std::unique_ptr<ReadRun>> runs_;  // at most one for each client, and a spare
  std::vector<ReadRun*> spare_runs_;
};

}  // namespace stele::proxy
