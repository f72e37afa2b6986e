#include <fmt/core.h>

#include "common/cluster/state.h"
#include "tests/sim/plan.h"

namespace stele::sim {
namespace {

constexpr size_t kMaxSimulatedServers = 7;

void choose_shape(Plan& plan, ClusterPlan& cluster, Dice& dice) {
  const size_t copies = dice.pick({1, 2, 2, 2, 3, 3});
  cluster.parameters = {"simulated", "secret", copies, cluster::kMinFailoverMs};
  cluster.max_shards = std::min<size_t>(dice.pick({1, 2, 2, 3}), kMaxSimulatedServers / copies);
  cluster.shards = dice.between(1, static_cast<int64_t>(cluster.max_shards));
  plan.servers = cluster.max_shards * copies + dice.below(3);
  // Now and then a shard is short of a copy for good.
  if (cluster.max_shards == 1 && dice.one_in(8)) plan.servers = copies - 1;
  plan.servers = std::clamp<size_t>(plan.servers, 2, kMaxSimulatedServers);
}

void choose_clients(Plan& plan, ClusterPlan& cluster, Dice& dice) {
  cluster.groups = dice.between(2, 4);
  plan.names = static_cast<uint32_t>(cluster.groups * (cluster.groups == 2 ? 3 : 2));
  cluster.roamers = dice.below(4);
  plan.clients = plan.proxies + dice.below(3) + cluster.roamers;
  cluster.writer_patience_ns = cluster.promise_ns() / 2 * dice.pick({1, 3, 10});
  cluster.has_readers = plan.proxies > 1 && dice.one_in(2);
  cluster.streams = dice.one_in(3);
  cluster.select_odds = dice.pick({3, 12});
  cluster.watch_odds = dice.pick({0, 0, 4, 12});
  cluster.flush_odds = dice.pick({0, 0, 0, 20});
  cluster.append_odds = dice.pick({0, 0, 2});
  cluster.scribblers = plan.maxmemory == 0 && dice.one_in(4) ? 2 : 0;
  if (cluster.scribblers > 0) plan.slabs += (size_t{512} << 10) / plan.slab_bytes;
  plan.has_deaf_proxy = false;
  plan.proxies_without_index = 0;
}

void choose_times(Plan& plan, ClusterPlan& cluster, Dice& dice) {
  const int64_t promise_ns = cluster.promise_ns();
  plan.lease_ns = promise_ns / 5 * dice.pick({1, 2, 2, 3});
  plan.latency_ns = promise_ns / dice.pick({2000, 500, 200});
  plan.think_ns = promise_ns / dice.pick({20, 8, 4});
  plan.server_timeout_ms = cluster.parameters.failover_ms * dice.pick({1, 2, 2, 6});
  plan.read_timeout_ms = cluster.parameters.failover_ms * dice.pick({1, 4, 20}) / 10;
  if (plan.writes) plan.writes->latency_ns = plan.latency_ns;
  cluster.etcd_latency_ns = plan.latency_ns * dice.pick({1, 4});
  cluster.jitter_ns = World::kUsualJitterNs * (cluster.scribblers > 0 || dice.one_in(4) ? 30 : 1);
  cluster.skew_ns = dice.pick({0, 5, 50}) * kMillisecond;
}

void choose_faults(Plan& plan, ClusterPlan& cluster, Dice& dice) {
  plan.faults.clear();
  // Heartbeats read the clock all the time.
  plan.odds.preemption *= 20;
  // And each is a write.
  plan.odds.slow_write *= 4;
  plan.odds.failed_write *= 2;
  plan.odds.etcd_loss = dice.pick({0, 0, 5, 20});
  plan.odds.etcd_lateness = dice.pick({0, 0, 5, 20});
  const uint64_t odds = dice.pick({2, 4, 8});
  while (cluster.mishaps.empty()) {
    for (int mishap = 0; mishap < kMishaps; ++mishap) {
      if (dice.one_in(odds)) cluster.mishaps.push_back(static_cast<Mishap>(mishap));
    }
  }
  // Many that overlap, or a few that the cluster mostly gets over one by one.
  const int64_t pace = dice.pick({1, 2, 4});
  cluster.rounds = 4 * pace;
  cluster.min_round_ns = 0;
  cluster.max_round_ns = 4 * cluster.promise_ns() / pace;
  cluster.starts_calm = !dice.one_in(8);
  cluster.ends_without_etcd = dice.one_in(4);
}

}  // namespace

Plan Plan::of_cluster(uint64_t seed) {
  Plan plan(seed, /*may_be_undisturbed=*/false);
  Dice dice(Dice(~seed).next());
  ClusterPlan& cluster = plan.cluster.emplace(ClusterPlan{});
  choose_shape(plan, cluster, dice);
  choose_clients(plan, cluster, dice);
  choose_times(plan, cluster, dice);
  choose_faults(plan, cluster, dice);
  return plan;
}

std::string ClusterPlan::text() const {
  return fmt::format(
      "a cluster of {} to {} shards with {} copies; keys in {} slots; {} clients without a proxy; "
      "wall clocks {} ms apart",
      shards, max_shards, parameters.copies, groups, roamers, skew_ns / kMillisecond);
}

}  // namespace stele::sim
