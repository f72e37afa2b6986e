#include "tests/sim/mutants.h"

#include "common/net/loop.h"

namespace stele::sim {
namespace {

using protocol::Safeguard;
using Tuning = void (*)(Plan&);

void as_it_is(Plan& /*plan*/) {}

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
  plan.proxies = plan.clients = 1;
}
void late_pushes(Plan& plan) {
  only(plan, Fault::kPauseProxy, 10);
  plan.uses_ttls = true;
  plan.clients = 2;
  plan.names = 2;
}
void one_slow_shard(Plan& plan) {
  only(plan, Fault::kHoldUpConnection, 10);
  plan.servers = 2;
  plan.names = 4;
  plan.proxies = 1;
  plan.write_percent = 40;
}

constexpr Mutant without(std::string_view name, Safeguard safeguard, Tuning tune = as_it_is,
                         std::string_view failure = "") {
  return {name, safeguard, Sabotage::kNone, tune, failure};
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
    with("later-reads-kept", Sabotage::kReadsSwapped),
    with("writes-overtake-reads", Sabotage::kWriteOvertakes),
    with("mget-in-pieces", Sabotage::kMgetInPieces),
    with("slow-clocks", Sabotage::kSlowClocks, restarts),
    with("flipped-bits", Sabotage::kFlippedBits),
};

}  // namespace

std::span<const Mutant> mutants() { return kMutants; }

}  // namespace stele::sim
