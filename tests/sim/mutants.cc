#include "tests/sim/mutants.h"

#include "common/net/loop.h"

namespace stele::sim {
namespace {

using protocol::Safeguard;
using Tuning = void (*)(Plan&);

// One kind of fault, often, and nothing else that would get in its way.
void only(Plan& plan, Fault fault, uint64_t odds) {
  plan.faults = {fault};
  plan.odds = {.fault = odds};
  plan.servers = plan.databases = plan.max_pipelined = 1;
  plan.proxies = 2;
  plan.clients = 6;
  plan.names = 3;
  plan.write_percent = 25;
  plan.uses_ttls = plan.uses_rare_commands = plan.has_deaf_proxy = plan.evicts = false;
  plan.uses_deadlines = plan.uses_hashes = plan.tags_collide = false;
  plan.proxies_without_index = 0;
  plan.delete_odds = 12;
  plan.maxmemory = plan.near_cache_bytes = 0;
  plan.lease_ns = 40 * kMillisecond;
  plan.latency_ns = plan.lease_ns / 30;
  plan.think_ns = plan.lease_ns / 10;
  plan.server_timeout_ms = plan.read_timeout_ms = 1000;
  plan.socket_bytes = plan.descriptor_cache_bytes = plan.landing_bytes = 1 << 14;
  plan.fabric = {4096, 64, /*synchronous=*/false};
  plan.fabric_can_wait = true;
}

// Reads that take longer than it takes for their slabs to be reused.
void with_slow_reads(Plan& plan, Fault fault) {
  only(plan, fault, 20);
  plan.odds.slow_read = 4;
  plan.write_percent = 50;
  plan.latency_ns = plan.lease_ns / 400;
  plan.slab_bytes = plan.large_value_bytes = 256;
  plan.slabs = 48;
  plan.value_bytes = {500, 500, 500};
}

void slow_reads(Plan& plan) { with_slow_reads(plan, Fault::kHoldUpConnection); }
void slow_reads_while_dropped(Plan& plan) { with_slow_reads(plan, Fault::kServerDropsProxy); }
void slow_reads_while_cut_off(Plan& plan) {
  with_slow_reads(plan, Fault::kCutOffProxy);
  plan.think_ns = plan.lease_ns / 2;
}
void restarts(Plan& plan) { only(plan, Fault::kRestartServer, 30); }
void restarts_behind_pauses(Plan& plan) { only(plan, Fault::kRestartServerBehindPause, 30); }
void late_grants(Plan& plan) {
  only(plan, Fault::kPauseProxy, 10);
  plan.uses_ttls = true;
  plan.proxies = plan.clients = plan.proxies_without_index = 1;
}
void late_pushes(Plan& plan) {
  only(plan, Fault::kPauseProxy, 10);
  plan.uses_ttls = true;
  plan.clients = plan.proxies_without_index = 2;
  plan.names = 2;
}
void one_slow_shard(Plan& plan) {
  only(plan, Fault::kHoldUpConnection, 10);
  plan.servers = 2;
  plan.names = 4;
  plan.proxies = plan.proxies_without_index = 1;
  plan.write_percent = 40;
}

// Most reads go through the index, often slowly, while keys come and go and the server is stopped
// in the middle of its updates.
void first_reads(Plan& plan) {
  only(plan, Fault::kHoldUpConnection, 50);
  plan.odds.slow_read = 4;
  plan.odds.preemption = 20;
  plan.write_percent = 50;
  plan.delete_odds = 2;
  plan.descriptor_cache_bytes = 0;
  plan.lease_ns = 10 * kMillisecond;
  plan.latency_ns = plan.lease_ns / 100;
  plan.slabs = 48;
  plan.slab_bytes = 256;
  plan.value_bytes = {12, 12, 12};
  plan.bucket_slots = 13;
}
// Buckets that split, merge and overflow.
void small_buckets(Plan& plan) {
  first_reads(plan);
  plan.names = 6;
  plan.bucket_slots = 1 + plan.seed % 2;
}
// Some keys are fetched, and others in the same run read one-sided.
void some_fetched(Plan& plan) {
  first_reads(plan);
  plan.uses_rare_commands = true;
  plan.value_bytes = {12, 12, 1500};
  plan.delete_odds = 6;
}
void with_descriptors(Plan& plan) {
  first_reads(plan);
  plan.descriptor_cache_bytes = 1 << 14;
}
void flushes_and_swaps(Plan& plan) {
  with_descriptors(plan);
  plan.databases = 2;
  plan.uses_rare_commands = true;
}
void far_deadlines(Plan& plan) {
  first_reads(plan);
  plan.uses_deadlines = true;
  plan.delete_odds = 0;
  plan.names = 2;
}
void expiring_keys(Plan& plan, Fault fault) {
  only(plan, fault, 10);
  plan.uses_ttls = true;
  plan.proxies = plan.clients = 1;
}

// Short commands and replies, each a chunk of one line, so that an old one can pass for a new one.
void repeated_writes(Plan& plan) {
  only(plan, Fault::kHoldUpConnection, 0);
  plan.writes = {.latency_ns = plan.latency_ns,
                 .ring_bytes = WritePlan::kSmallestRingBytes,
                 .memory_bytes = 1 << 20};
  plan.odds.repeated_write = 30;
  plan.proxies = 1;
  plan.clients = 2;
  plan.write_percent = 60;
  plan.value_bytes = {12, 12, 12};
}

constexpr Mutant with(std::string_view name, Sabotage sabotage, Tuning tune = as_it_is) {
  return {name, std::nullopt, sabotage, tune, ""};
}

constexpr Mutant kMutants[] = {
    without("no-session-check", Safeguard::kSessionCheck,
            [](Plan& plan) {
              // A repeated stamp then lands where it was before, on a value of another length.
              only(plan, Fault::kRestartServer, 15);
              plan.value_bytes = {12, 14, 16};
            }),
    without("no-lease-check", Safeguard::kLeaseCheck, restarts),
    without("no-generation-check", Safeguard::kGenerationCheck, slow_reads),
    without("no-stamp-check", Safeguard::kStampCheck),
    without("no-ttl-check", Safeguard::kTtlCheck),
    without("checks-before-completion", Safeguard::kChecksAfterCompletion, slow_reads),
    without("landing-not-poisoned", Safeguard::kPoisonedLanding),
    without("lease-from-reply", Safeguard::kLeaseCountsFromRequest, restarts_behind_pauses),
    without("ttl-from-reply", Safeguard::kTtlCountsFromRequest, late_grants),
    without("ttl-from-push", Safeguard::kPushedTtlCountsFromRequest, late_pushes),
    without("no-bucket-checksum", Safeguard::kBucketChecksum, first_reads),
    without("version-not-summed", Safeguard::kChecksumCoversVersion, first_reads),
    without("no-database-check", Safeguard::kBucketDatabase, flushes_and_swaps),
    without("no-depth-check", Safeguard::kBucketDepth, small_buckets),
    without("no-overflow-filter", Safeguard::kOverflowFilter, small_buckets),
    without("ask-slot-is-a-miss", Safeguard::kAskSlots),
    without("key-not-compared", Safeguard::kKeyComparison,
            [](Plan& plan) {
              first_reads(plan);
              plan.tags_collide = true;
            }),
    without("dead-stamp-accepted", Safeguard::kStampAlive, first_reads),
    without("later-stamp-accepted", Safeguard::kStampWithinVersion, flushes_and_swaps),
    without("retirements-from-reply", Safeguard::kRetirementsCountFromPost,
            [](Plan& plan) {
              first_reads(plan);
              plan.forges_records = true;
              plan.value_bytes = {12, 100, 100};
            }),
    without("no-bucket-slab-check", Safeguard::kBucketSlabCheck,
            [](Plan& plan) {
              first_reads(plan);
              plan.forges_records = plan.uses_rare_commands = true;
              plan.value_bytes = {500, 500, 500};
            }),
    without("misses-not-confirmed", Safeguard::kMissesConfirmed, first_reads),
    without("any-version-confirms", Safeguard::kMissesConfirmedByVersion, first_reads),
    without("look-ups-after-fetch", Safeguard::kLookUpsPrecedeFetch, some_fetched),
    without("reads-before-fetch", Safeguard::kReadsFollowFetch,
            [](Plan& plan) {
              some_fetched(plan);
              // The mutation relies on the reads being over at once.
              plan.fabric.synchronous = true;
              plan.value_bytes = {12, 12, 12};
              // And on every fetch bringing its value, even of a string that APPEND has made
              // longer.
              plan.large_value_bytes = 32 << 10;
            }),
    without("deadline-not-confirmed", Safeguard::kDeadlineConfirmed, far_deadlines),
    without("clock-from-reply", Safeguard::kClockCountsFromRequest,
            [](Plan& plan) { expiring_keys(plan, Fault::kPauseProxy); }),
    without("clock-never-drifts", Safeguard::kClockMayDrift, far_deadlines),
    without("ttl-from-one-bound", Safeguard::kTtlWithinBothBounds, far_deadlines),
    without("buckets-not-opened", Safeguard::kOpenFirst, small_buckets),
    without("sealed-at-once", Safeguard::kSealLast, first_reads),
    without("sealed-before-stamps-die", Safeguard::kStampsDieBeforeSeal, with_descriptors),
    without("dropped-bucket-sealed", Safeguard::kDroppedBucketsStayOpen, small_buckets),
    without("revoked-bucket-sealed", Safeguard::kRevocationOpensBuckets, flushes_and_swaps),
    without("moved-extents-unlisted", Safeguard::kExtentsListedAfresh),
    without("hash-fetched-as-string", Safeguard::kHashesNeverFetched),
    without("records-overwritten", Safeguard::kImmutableRecords,
            [](Plan& plan) {
              slow_reads(plan);
              plan.value_bytes = {24, 24, 24};
            }),
    without("stamps-unchanged", Safeguard::kStampChanges),
    without("reuse-at-once", Safeguard::kReuseAwaitsSessions, slow_reads_while_dropped),
    without("closing-acknowledges", Safeguard::kClosingIsNoAcknowledgement,
            slow_reads_while_dropped),
    without("lapsed-session-lives", Safeguard::kUnacknowledgedReuseEndsSession,
            slow_reads_while_cut_off),
    without("renewal-past-retirement", Safeguard::kNoRenewalPastRetirement, as_it_is,
            "renewed past a retirement"),
    without("no-quiet-start", Safeguard::kQuietStart, restarts),
    without("message-before-commit", Safeguard::kEffectsAwaitCommit,
            [](Plan& plan) {
              only(plan, Fault::kHoldUpConnection, 100);
              plan.uses_rare_commands = true;
            }),
    without("reads-overtake-writes", Safeguard::kReadsAwaitEarlierCommands),
    without("descriptors-not-fixed", Safeguard::kDescriptorsFixedFirst, one_slow_shard),
    without("no-chunk-checksum", Safeguard::kChunkChecksum, repeated_writes),
    without("chunk-number-not-summed", Safeguard::kChunkChecksumCoversPosition, repeated_writes),
    with("later-reads-kept", Sabotage::kReadsSwapped),
    with("writes-overtake-reads", Sabotage::kWriteOvertakes),
    with("mget-in-pieces", Sabotage::kMgetInPieces),
    with("slow-clocks", Sabotage::kSlowClocks, restarts),
    with("flipped-bits", Sabotage::kFlippedBits),
};

}  // namespace

std::span<const Mutant> mutants() { return kMutants; }

}  // namespace stele::sim
