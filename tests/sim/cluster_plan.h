// What a seed decides of a cluster, beyond what it does of any run.
#pragma once

#include <string>
#include <vector>

#include "common/cluster/records.h"
#include "tests/sim/world.h"

namespace stele::sim {

// What befalls a cluster. Those that name a primary take any shard's.
enum class Mishap {
  // The operator's wishes.
  kHandOver,
  kDrain,
  kMove,
  kRetireShard,
  // Faults that strike anywhere.
  kHoldUpConnection,
  kDropConnection,
  kCutLink,  // between any two hosts, in one direction or in both
  kSplit,    // the hosts fall into two sides
  kPause,
  kEtcdOutage,
  kCutFromEtcd,
  kRestartProxy,
  kRestartServer,
  kStopServer,  // as SIGTERM does
  // Faults that are aimed, each at the moment that some rule is there for.
  kRestartPrimary,
  kRestartShard,
  kForgetPrimary,      // just after it was killed, so that it is replaced while its leases run
  kIsolatePrimary,     // with any of the proxies and clients
  kStrandPrimary,      // with just those that only read, and so do not notice
  kFreezePrimary,      // the same, and it is paused while acknowledgements are on their way
  kStrandPrimaryLong,  // it comes back, without etcd, when its successor is a replica again
  kKillPrimaryAhead,   // of one of its replicas, which takes over and then hands over
  kIsolateAtJoin,      // the primary, as it proposes to list a joiner
  kKillAtHandover,     // the primary, as it proposes that, while a proxy hears nothing
  kMoveBehindProxy,    // which hears nothing of it
  kMoveAtFirstReads,   // of a new proxy, which has one shard's answers late
  kDelaySwap,          // of a move or a handover; its proposer hears no more from etcd
  kDelayDrop,          // of a replica that it is parted from, until that has taken over
  kKillTargetAtMove,   // whose replicas have not heard from it lately
};
inline constexpr int kMishaps = static_cast<int>(Mishap::kKillTargetAtMove) + 1;

struct ClusterPlan {
  int64_t promise_ns() const { return parameters.promise_ns(); }
  int64_t heartbeat_ns() const { return parameters.heartbeat_ns(); }
  // From a moment to a few failovers.
  int64_t spell_ns(Dice& dice) const {
    return dice.between(1, dice.pick({1, 2, 4, 8}) * promise_ns() / 2);
  }
  std::string text() const;

  cluster::Parameters parameters;
  size_t shards;      // at first
  size_t max_shards;  // the servers are enough for so many, if it is more than one
  size_t groups;
  int64_t skew_ns;                  // between the servers' wall clocks, in whole milliseconds
  std::vector<double> clock_rates;  // of the first servers; the others' are left to chance
  int64_t etcd_latency_ns;
  int64_t jitter_ns;  // if it is long, commands come between the steps of a copy

  // Of the clients, so many go straight to the servers.
  size_t roamers;
  int64_t writer_patience_ns;  // after which one of those gives up on its server
  // Whether the first of those only reads, and the first proxy's clients too.
  bool has_readers;
  bool streams;  // whether clients send on while they wait
  size_t scribblers;
  uint64_t select_odds;  // for each command, if there are two databases
  // For each write.
  uint64_t watch_odds, flush_odds, append_odds;

  std::vector<Mishap> mishaps;
  size_t rounds;  // each begins with one of them
  int64_t min_round_ns, max_round_ns;
  bool starts_calm;  // the first round waits until the cluster is whole
  bool ends_without_etcd;
};

}  // namespace stele::sim
