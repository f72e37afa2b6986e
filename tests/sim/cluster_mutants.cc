#include "tests/sim/host.h"
#include "tests/sim/mutants.h"

namespace stele::sim {
namespace {

using Rule = protocol::Safeguard;

// One mishap, once, in a cluster that is just large enough for it, and nothing else that would get
// in its way. Two clients do without a proxy.
ClusterPlan& just(Plan& plan, Mishap mishap, size_t copies, size_t spares = 0) {
  ClusterPlan& cluster = *plan.cluster;
  const int64_t promise_ns = cluster.promise_ns();
  cluster.parameters.copies = copies;
  cluster.shards = cluster.max_shards = cluster.groups = 1;
  cluster.skew_ns = 0;
  cluster.jitter_ns = World::kUsualJitterNs;
  cluster.scribblers = 0;
  cluster.roamers = 2;
  cluster.writer_patience_ns = promise_ns / 4;
  cluster.has_readers = cluster.streams = false;
  cluster.watch_odds = cluster.flush_odds = cluster.append_odds = 0;
  cluster.mishaps = {mishap};
  cluster.rounds = 1;
  cluster.min_round_ns = cluster.max_round_ns = 2 * promise_ns;
  cluster.starts_calm = true;
  cluster.ends_without_etcd = false;

  plan.servers = copies + spares;
  plan.proxies = 0;
  plan.clients = 2;
  plan.odds = {};
  plan.databases = plan.max_pipelined = 1;
  plan.names = 6;
  plan.write_percent = 25;
  plan.delete_odds = 12;
  plan.uses_ttls = plan.uses_rare_commands = plan.uses_deadlines = plan.uses_hashes = false;
  plan.evicts = plan.tags_collide = plan.forges_records = false;
  plan.maxmemory = 0;
  plan.slabs = 48;
  plan.value_bytes = {12, 12, 12};
  plan.bucket_slots = 13;
  plan.lease_ns = cluster.parameters.patience_ns();
  plan.latency_ns = cluster.etcd_latency_ns = promise_ns / 1000;
  plan.think_ns = promise_ns / 25;
  plan.server_timeout_ms = plan.read_timeout_ms = 2 * cluster.parameters.failover_ms;
  plan.socket_bytes = plan.descriptor_cache_bytes = plan.landing_bytes = 1 << 14;
  plan.fabric = {4096, 64, /*synchronous=*/false};
  plan.fabric_can_wait = true;
  return cluster;
}

// One client only reads, so it does not notice that its server can commit nothing.
ClusterPlan& with_reader(Plan& plan, Mishap mishap, size_t copies, size_t spares = 0) {
  ClusterPlan& cluster = just(plan, mishap, copies, spares);
  cluster.has_readers = true;
  cluster.writer_patience_ns = cluster.promise_ns() / 10;
  plan.write_percent = 75;
  plan.names = 2;
  plan.think_ns = cluster.promise_ns() / 50;
  return cluster;
}

// So does a proxy's.
ClusterPlan& with_reading_proxy(Plan& plan, Mishap mishap, size_t copies, size_t spares = 0) {
  ClusterPlan& cluster = with_reader(plan, mishap, copies, spares);
  plan.proxies = 1;
  plan.clients = 3;
  return cluster;
}

void in_two_shards(Plan& plan) {
  ClusterPlan& cluster = *plan.cluster;
  cluster.shards = cluster.max_shards = 2;
  plan.servers = 2 * cluster.parameters.copies;
}

void repeat(Plan& plan, size_t rounds, int64_t heartbeats) {
  ClusterPlan& cluster = *plan.cluster;
  cluster.rounds = rounds;
  cluster.min_round_ns = cluster.max_round_ns = heartbeats * cluster.heartbeat_ns();
}

void isolated_primary(Plan& plan) {
  ClusterPlan& cluster = just(plan, Mishap::kIsolatePrimary, 2);
  cluster.writer_patience_ns = 4 * cluster.promise_ns();
  plan.max_pipelined = 4;
  repeat(plan, 1, 100);
}
void stranded_primary(Plan& plan) { with_reader(plan, Mishap::kStrandPrimary, 2); }
void killed_primary(Plan& plan) { just(plan, Mishap::kKillPrimaryAhead, 2); }
void isolated_at_join(Plan& plan) {
  just(plan, Mishap::kIsolateAtJoin, 2, 1);
  repeat(plan, 1, 100);
}
void delayed_move(Plan& plan) {
  just(plan, Mishap::kDelaySwap, 1);
  in_two_shards(plan);
}
void frequent_moves(Plan& plan) {
  just(plan, Mishap::kMove, 1);
  in_two_shards(plan);
  repeat(plan, 12, 4);
}

// The same through proxies alone, with keys on both shards.
void through_proxies(Plan& plan) {
  ClusterPlan& cluster = *plan.cluster;
  cluster.roamers = 0;
  cluster.groups = 2;
  plan.names = 4;
  plan.proxies = 2;
  plan.clients = 4;
  plan.max_pipelined = 6;
  plan.write_percent = 50;
}

void moves_under_proxies(Plan& plan) {
  frequent_moves(plan);
  through_proxies(plan);
  plan.cluster->append_odds = 2;
}
void flushes_under_moves(Plan& plan) {
  moves_under_proxies(plan);
  // The proxies do not send to a shard that has no slots yet.
  plan.cluster->shards = 1;
  plan.cluster->flush_odds = 12;
  plan.cluster->etcd_latency_ns *= 20;
  plan.max_pipelined = 2;
}
void dropped_connections(Plan& plan) {
  moves_under_proxies(plan);
  plan.cluster->mishaps = {Mishap::kDropConnection};
  // Without a fabric, reads share the connections with writes.
  plan.odds.failed_attach = 1;
  plan.proxies = 1;
  plan.lease_ns /= 4;
  plan.latency_ns *= 5;
  repeat(plan, 60, 1);
}
void slow_reads_over_moves(Plan& plan) {
  moves_under_proxies(plan);
  plan.odds.slow_read = 2;
  plan.descriptor_cache_bytes = plan.near_cache_bytes = plan.delete_odds = 0;
  plan.write_percent = 25;
  plan.clients = 8;
  plan.cluster->append_odds = 0;
}

constexpr Mutant kClusterMutants[] = {
    without("id-kept", Rule::kFreshId, [](Plan& plan) { just(plan, Mishap::kRestartPrimary, 2); }),
    without("swaps-unconditional", Rule::kSwapsCompare,
            [](Plan& plan) {
              just(plan, Mishap::kDelayDrop, 2);
              repeat(plan, 1, 75);
            }),
    without("proposal-given-up", Rule::kProposalsOutliveTimeout, delayed_move),
    without("import-given-up", Rule::kImportOutlivesLink, delayed_move),
    without("one-replica-commits", Rule::kCommitAwaitsAll,
            [](Plan& plan) { just(plan, Mishap::kKillPrimaryAhead, 3); }),
    without("replies-not-held", Rule::kRepliesAwaitCommit, killed_primary),
    without("uncommitted-sealed", Rule::kSealsAwaitCommit,
            [](Plan& plan) { with_reading_proxy(plan, Mishap::kKillPrimaryAhead, 2); }),
    without("no-mandate", Rule::kMandateNeeded, stranded_primary),
    without("mandate-from-reply", Rule::kMandateCountsFromSending,
            [](Plan& plan) {
              with_reader(plan, Mishap::kFreezePrimary, 2);
              repeat(plan, 1, 90);
            }),
    without("lease-past-mandate", Rule::kLeaseWithinMandate,
            [](Plan& plan) { with_reading_proxy(plan, Mishap::kStrandPrimary, 2); }),
    without("promise-not-awaited", Rule::kPromiseAwaited,
            [](Plan& plan) { with_reading_proxy(plan, Mishap::kForgetPrimary, 2); }),
    without("promise-without-margin", Rule::kPromiseOutlastsMandate,
            [](Plan& plan) {
              stranded_primary(plan);
              plan.cluster->clock_rates = {1 - kMaxDrift, 1 + kMaxDrift};
              plan.clients = plan.cluster->roamers = 5;
              repeat(plan, 1, 25);
            }),
    without("old-epoch-acknowledged", Rule::kOldEpochRefused,
            [](Plan& plan) {
              with_reader(plan, Mishap::kStrandPrimaryLong, 2, 1);
              repeat(plan, 1, 90);
            }),
    without("any-log-continues", Rule::kLogMustContinue,
            [](Plan& plan) {
              just(plan, Mishap::kKillPrimaryAhead, 3);
              plan.names = 12;
              plan.think_ns *= 2;
            }),
    without("dropped-before-record", Rule::kDropFollowsRecord, isolated_primary),
    without("joiner-not-counted", Rule::kJoinerCounted, isolated_at_join),
    without("marker-not-awaited", Rule::kMarkerAwaited, isolated_at_join),
    without("handover-under-leases", Rule::kHandoverEndsLeases,
            [](Plan& plan) { with_reading_proxy(plan, Mishap::kKillAtHandover, 2); }),
    without("handover-cuts-promise", Rule::kHandoverAwaitsPromise,
            [](Plan& plan) { with_reading_proxy(plan, Mishap::kForgetPrimary, 3); }),
    without("move-under-leases", Rule::kMoveEndsLeases,
            [](Plan& plan) {
              with_reading_proxy(plan, Mishap::kMoveBehindProxy, 1);
              in_two_shards(plan);
            }),
    without("import-not-committed", Rule::kImportCommitted,
            [](Plan& plan) {
              just(plan, Mishap::kKillTargetAtMove, 2);
              in_two_shards(plan);
            }),
    without("restart-without-death", Rule::kRestartNeedsDeath,
            [](Plan& plan) {
              just(plan, Mishap::kStrandPrimary, 1, 1);
              repeat(plan, 1, 75);
            }),
    without("restart-at-once", Rule::kRestartWaits,
            [](Plan& plan) { with_reading_proxy(plan, Mishap::kForgetPrimary, 1, 1); }),
    without("copy-misses-changes", Rule::kCopyForwardsChanges, frequent_moves),
    without("expiry-not-logged", Rule::kExpiryLogged,
            [](Plan& plan) {
              just(plan, Mishap::kHandOver, 2).skew_ns = 50 * kMillisecond;
              plan.uses_ttls = true;
              repeat(plan, 12, 8);
            }),
    without("held-replies-released", Rule::kHeldRepliesDropped, isolated_primary),
    without("sessions-outlive-move", Rule::kMoveEndsSessions,
            [](Plan& plan) {
              slow_reads_over_moves(plan);
              plan.also_dropped = Rule::kLostSlotsEndSession;
            }),
    without("redirection-not-final", Rule::kRedirectionIsFinal, moves_under_proxies),
    without("any-slots-will-do", Rule::kSlotsExpected, flushes_under_moves),
    without("map-changes-at-once", Rule::kMapChangeAwaitsReplies,
            [](Plan& plan) {
              moves_under_proxies(plan);
              plan.cluster->streams = true;
              plan.max_pipelined = 1;
              plan.latency_ns *= 10;
              plan.think_ns /= 2;
            }),
    without("resends-overtaken", Rule::kResendsComeFirst,
            [](Plan& plan) {
              dropped_connections(plan);
              plan.cluster->mishaps.push_back(Mishap::kHoldUpConnection);
              plan.cluster->streams = true;
              plan.max_pipelined = 1;
              plan.write_percent = 30;
            }),
    without("lost-writes-resent", Rule::kLostWritesNeverResent, dropped_connections),
    without("lost-reads-pass-writes", Rule::kLostReadsNeverPassWrites, dropped_connections),
    without("lost-watch-ignored", Rule::kLostWatchFailsExec,
            [](Plan& plan) {
              moves_under_proxies(plan);
              plan.cluster->watch_odds = 2;
            }),
    without("broadcast-resent", Rule::kBroadcastsNoticeMoves, flushes_under_moves),
    without("session-keeps-slots", Rule::kLostSlotsEndSession,
            [](Plan& plan) {
              slow_reads_over_moves(plan);
              plan.also_dropped = Rule::kMoveEndsSessions;
            }),
};

}  // namespace

std::span<const Mutant> cluster_mutants() { return kClusterMutants; }

}  // namespace stele::sim
