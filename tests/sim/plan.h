// Everything that a seed decides before the run starts. Each seed turns on only some of the faults,
// since a run that has them all gets little done between them.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "common/protocol/safeguards.h"
#include "rdma/transport.h"
#include "tests/sim/cluster_plan.h"
#include "tests/sim/world.h"

namespace stele::sim {

// Breaks from outside a rule that the production code has no switch for, or an assumption.
enum class Sabotage {
  kNone,
  kReadsSwapped,    // a read is redone after the next one's result was kept
  kWriteOvertakes,  // a write is sent before the read in front of it has settled
  kMgetInPieces,    // part of an MGET is redone, and the rest kept
  kSlowClocks,      // the proxies' clocks are far outside the tolerance
  kFlippedBits,     // the fabric damages what it carries
};

enum class Fault {
  kHoldUpConnection,
  kDropConnection,
  kServerDropsProxy,  // and the proxy is slow to hear of it
  kCutOffProxy,
  kPauseProxy,
  kPauseServer,
  kRestartProxy,
  kRestartServerBehindPause,
  kRestartServer,
};

// How forwarded commands and replication go over the fabric.
struct WritePlan {
  static constexpr size_t kSmallestRingBytes = 4096;

  bool mapped;       // as on `local`, where a write has no faults
  bool shares_cuts;  // whether hosts that are parted cannot write to each other either
  // The run has no faults, so a stream that stalls cannot pass for one that was lost.
  bool undisturbed;
  int64_t latency_ns;
  size_t ring_bytes;
  size_t memory_bytes;     // if it is small, some connections stay on TCP
  uint64_t portless_odds;  // for each process
};

struct Plan {
  // One in so many; zero is never. All are zero once the run is calmed.
  struct Odds {
    uint64_t fault;       // for each command
    uint64_t preemption;  // for each place where a process can be stopped
    // For each one-sided read.
    uint64_t slow_read;
    uint64_t failed_read;
    uint64_t empty_success;
    uint64_t lost_completion;
    uint64_t failed_attach;
    // For each write over the fabric.
    uint64_t slow_write;
    uint64_t failed_write;
    uint64_t repeated_write;
    // For each request to etcd, and each word of a change.
    uint64_t etcd_loss;
    uint64_t etcd_lateness;
  };

  // With `may_be_undisturbed`, some seeds that have writes get no faults at all.
  Plan(uint64_t seed, bool may_be_undisturbed);
  static Plan of_cluster(uint64_t seed);

  // From a moment to a few leases.
  int64_t outage_ns(Dice& dice) const { return dice.between(1, dice.pick({1, 2, 4}) * lease_ns); }
  // Key names are dealt in turn to groups, each of which has a history of its own. A group is a
  // server's keys, or in a cluster a slot's.
  size_t groups() const { return cluster ? cluster->groups : servers; }
  size_t group_of(uint32_t name) const { return name % groups(); }
  int64_t skew_ns() const { return cluster ? cluster->skew_ns : 0; }
  // Whether something was broken on purpose, so that a wrong answer is expected.
  bool broken() const { return dropped || (sabotage != Sabotage::kNone && !verify_checksums); }
  std::string text() const;

  uint64_t seed;
  std::optional<protocol::Safeguard> dropped;
  // One that would hide the lack of the other. The run that must pass does without it too.
  std::optional<protocol::Safeguard> also_dropped;
  Sabotage sabotage = Sabotage::kNone;
  bool verify_checksums = false;

  size_t servers, proxies, clients, commands;
  uint32_t databases, names;
  size_t max_pipelined;
  uint64_t write_percent;
  uint64_t delete_odds;  // for each write
  bool uses_ttls, uses_rare_commands;
  // Instead of times to live that run out, deadlines that are far off and can be told apart.
  bool uses_deadlines;
  bool uses_hashes;  // instead of strings
  // So many of the proxies do without the index, as those of the first release do.
  size_t proxies_without_index;
  size_t bucket_slots;
  bool tags_collide;  // those of the first server's first two keys
  std::array<size_t, 3> value_bytes;
  // Values imitate records and buckets that proxies have read, so that a stale address finds what
  // it expects.
  bool forges_records;
  // A session that renews its lease and never acknowledges a retirement.
  bool has_deaf_proxy;

  int64_t lease_ns, latency_ns, think_ns, read_ns;
  uint64_t server_timeout_ms, read_timeout_ms;
  size_t socket_bytes, slab_bytes, slabs, large_value_bytes, maxmemory;
  bool evicts;
  size_t descriptor_cache_bytes, near_cache_bytes;
  rdma::Limits fabric;
  size_t landing_bytes;
  bool fabric_can_wait;
  std::optional<WritePlan> writes;

  Odds odds{};
  std::vector<Fault> faults;
  std::optional<ClusterPlan> cluster;
};

}  // namespace stele::sim
