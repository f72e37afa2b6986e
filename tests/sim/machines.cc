#include "tests/sim/machines.h"

#include "proxy/worker.h"
#include "server/server.h"
#include "tests/sim/etcd.h"
#include "tests/sim/values.h"

namespace stele::sim {
namespace {

constexpr std::array kOneSidedCommands = {"get",  "mget", "getrange", "strlen", "exists",
                                          "type", "ttl",  "hget",     "hmget",  "hstrlen"};

class ServerMachine final : public Machine {
 public:
  ServerMachine(World& world, const Plan& plan, Fabric& fabric, Host& host, size_t index,
                Etcd* etcd)
      : world_(world), plan_(plan), fabric_(fabric), host_(host), etcd_(etcd) {
    using server::EvictionPolicy;
    config_.lease_ms = plan.lease_ns / kMillisecond;
    config_.slab_bytes = plan.slab_bytes;
    config_.bucket_slots = plan.bucket_slots;
    config_.large_value_bytes = plan.large_value_bytes;
    // Code takes no simulated time, so any script that comes to a checkpoint counts as long.
    config_.script_first_pause_ns = 0;
    config_.memory.maxmemory =
        plan.maxmemory == 0 ? 0 : server::Store::kEmptyBytes + plan.maxmemory;
    if (plan.evicts) {
      config_.memory.policy =
          world.dice().pick({EvictionPolicy::kAllKeysLru, EvictionPolicy::kAllKeysLfu,
                             EvictionPolicy::kAllKeysRandom, EvictionPolicy::kVolatileTtl});
    }
    if (etcd != nullptr) {
      config_.cluster.name = config_.cluster.host_id = host.name();
      config_.cluster.address = {host.name(), 1};
      // Only so that the server counts as being in a cluster.
      config_.cluster.etcd.endpoints.emplace_back();
      return;
    }
    if (plan.servers == 1) return;
    for (uint32_t name = 1; name < plan.names; name += 2) {
      config_.slots.reset(protocol::slot_of(key_name(plan, name)));
    }
    if (index == 1) config_.slots.flip();
  }

  void start() override {
    memory_ = &fabric_.add_memory(plan_.slabs * plan_.slab_bytes);
    exporter_ = fabric_.make_exporter(*memory_);
    if (etcd_ != nullptr) coordinator_ = etcd_->make_coordinator(host_);
    server_ = std::make_unique<server::Server>(
        host_, config_, memory_->bytes, std::span(&exporter_, 1), nullptr, coordinator_.get(),
        fabric_.writes().set_up(host_, /*is_server=*/true));
    host_.accept = [this](auto stream) { server_->accept(std::move(stream)); };
  }

  void kill(Tally& tally) override {
    if (!server_) return;
    tally["slabs reused"] += server_->store().records().arena().reused_slabs();
    tally["keys evicted"] += server_->store().stats().evicted;
    tally["keys expired"] += server_->store().stats().expired;
    // A killed server runs no destructor, so its stamps stay as they were.
    const std::vector<char> frozen = memory_->bytes;
    host_.kill_process([this] {
      server_.reset();
      coordinator_.reset();
    });
    std::copy(frozen.begin(), frozen.end(), memory_->bytes.begin());
    memory_->unreadable_from_ns = world_.now_ns() + 4 * plan_.outage_ns(world_.dice());
  }

  uint64_t one_sided_reads() const override { return memory_->reads; }
  void lift_maxmemory() override {
    config_.memory.maxmemory = 0;
    if (server_) server_->engine().config().memory.maxmemory = 0;
  }
  server::Server* server() override { return server_.get(); }

 private:
  World& world_;
  const Plan& plan_;
  Fabric& fabric_;
  Host& host_;
  Etcd* etcd_;
  server::Config config_;
  Memory* memory_ = nullptr;
  std::unique_ptr<rdma::Exporter> exporter_;
  std::unique_ptr<cluster::Coordinator> coordinator_;
  std::unique_ptr<server::Server> server_;
};

class ProxyMachine final : public Machine {
 public:
  ProxyMachine(World& world, const Plan& plan, Fabric& fabric, Host& host, size_t index)
      : world_(world), fabric_(fabric), host_(host) {
    for (const char* name : kOneSidedCommands)
      read_ids_.push_back(commands::find_command(name)->id);
    config_.servers.clear();
    for (size_t i = 0; i < plan.servers; ++i) config_.servers.push_back({{server_name(i), 1}});
    // Some proxies are given few of a cluster's servers, and must find the others.
    if (plan.cluster && index % 2 == 1) config_.servers.resize(2);
    config_.server_timeout_ms = plan.server_timeout_ms;
    config_.read_timeout_ms = plan.read_timeout_ms;
    config_.verify_checksums = plan.verify_checksums;
    config_.descriptor_cache_bytes = plan.descriptor_cache_bytes;
    config_.near_cache_bytes = plan.near_cache_bytes;
    if (index < plan.proxies_without_index)
      config_.capabilities.remove(protocol::Capability::kIndex);
  }

  void start() override {
    std::vector<std::unique_ptr<rdma::Endpoint>> endpoints;
    endpoints.push_back(fabric_.make_endpoint(host_));
    group_ = std::make_unique<proxy::WorkerGroup>(config_, world_.dice().next());
    worker_ = std::make_unique<proxy::Worker>(host_, *group_, std::move(endpoints), nullptr,
                                              fabric_.writes().set_up(host_, /*is_server=*/false));
    host_.accept = [this](auto stream) { worker_->accept(std::move(stream)); };
  }

  void kill(Tally& tally) override {
    if (!worker_) return;
    const proxy::ReadStats& stats = worker_->stats().reads;
    tally["near-cache GETs"] += stats.near_cache_gets;
    proxy::ReadStats::Counts all;
    for (const std::string name : kOneSidedCommands) {
      const proxy::ReadStats::Counts& counts = stats.by_command[commands::find_command(name)->id];
      tally["one-sided " + name] += counts.one_sided();
      all.add(counts);
    }
    tally["one-sided exec"] += worker_->stats().calls[commands::find_command("exec")->id];
    for (size_t i = 0; i < proxy::kFallbackNames.size(); ++i) {
      tally["fallback_" + std::string(proxy::kFallbackNames[i])] += all.by_reason[i];
    }
    host_.kill_process([this] { worker_.reset(); });
  }

  uint64_t one_sided_reads() const override {
    if (!worker_) return 0;
    uint64_t reads = 0;
    for (const size_t id : read_ids_) reads += worker_->stats().reads.by_command[id].one_sided();
    return reads;
  }

 private:
  World& world_;
  Fabric& fabric_;
  Host& host_;
  std::vector<size_t> read_ids_;
  proxy::Config config_;
  std::unique_ptr<proxy::WorkerGroup> group_;
  std::unique_ptr<proxy::Worker> worker_;
};

}  // namespace

std::string server_name(size_t index) { return "server" + std::to_string(index); }

std::unique_ptr<Machine> make_server(World& world, const Plan& plan, Fabric& fabric, Host& host,
                                     size_t index, Etcd* etcd) {
  return std::make_unique<ServerMachine>(world, plan, fabric, host, index, etcd);
}

std::unique_ptr<Machine> make_proxy(World& world, const Plan& plan, Fabric& fabric, Host& host,
                                    size_t index) {
  return std::make_unique<ProxyMachine>(world, plan, fabric, host, index);
}

}  // namespace stele::sim
