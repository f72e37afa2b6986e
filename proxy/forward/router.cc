#include "proxy/forward/router.h"

#include <fmt/core.h>

#include <algorithm>

namespace stele::proxy {
namespace {

// Enough for a handover or a move.
constexpr int64_t kSoonNs = 250 * kMillisecond;
// More than this suggests that the command itself ends its connection.
constexpr int kMaxLosses = 3;

}  // namespace

protocol::Pause pause_that_holds(const commands::Command& command) {
  const bool writes = command.has(commands::kWrite | commands::kMayReplicate) &&
                      !command.routing.has(commands::kRunsScript);
  return writes ? protocol::Pause::kWrites : protocol::Pause::kAll;
}

Router::Wait::Wait(Shard& awaited, Waiter& waiter)
    : shard(awaited),
      registration(shard.waiters(), waiter),
      since_ns(shard.loop().now_ns()),
      failed_attempts(shard.session().failed_attempts()) {}

Destination Router::reach(const Placement& placement) {
  switch (placement.kind) {
    case Placement::Kind::kOneShard:
      return reach(shards_[placement.shard]);
    case Placement::Kind::kSeveralShards:
      return {.status = Destination::Status::kFailed, .error = std::string(kCrossSlotError)};
    case Placement::Kind::kAnywhere:
      for (size_t index = 0; index < shards_.size(); ++index) {
        if (shards_[index].ready()) return reach(shards_[index]);
      }
      return reach(shards_[shards_.in_cluster() ? shards_.map().shards_with_slots().front() : 0]);
    case Placement::Kind::kUnserved:
      break;
  }
  const bool contested = shards_.slots().owner(placement.slot) == protocol::SlotMap::kContested;
  const std::optional<size_t> unheard = shards_.slots().unheard();
  // The slot may be that server's, or another's that is about to answer.
  if (unheard && !contested) return reach(shards_[*unheard]);
  return {.status = Destination::Status::kFailed,
          .error = fmt::format("CLUSTERDOWN Hash slot not served: {} server owns slot {}",
                               contested ? "more than one" : "no", placement.slot)};
}

Destination Router::reach(Shard& shard) {
  if (shards_.in_cluster()) return await_primary(shard, shards_.timeout_ns());
  if (shard.ready()) {
    if (wait_ && &wait_->shard == &shard) wait_.reset();
    return {Destination::Status::kReady, &shard};
  }
  if (const int64_t left_ns = wait_failed_ ? 0 : wait_left_ns(shard); left_ns > 0) {
    waiter_.wake(left_ns);
    return {Destination::Status::kWait};
  }
  wait_.reset();
  wait_failed_ = true;
  return {.status = Destination::Status::kFailed,
          .error = shard.unreachable_error(shard.session().connection().failure())};
}

Destination Router::reach_soon(Shard& shard) {
  return await_primary(shard, std::min(kSoonNs, shards_.timeout_ns()));
}

// The time counts from when the shard was last served, so one that stays down fails at once.
Destination Router::await_primary(Shard& shard, int64_t timeout_ns) {
  wait_.reset();
  if (shard.ready()) return {Destination::Status::kReady, &shard};
  const int64_t left_ns = timeout_ns - shard.session().unready_ns();
  if (left_ns <= 0)
    return {.status = Destination::Status::kFailed, .error = shard.unreachable_error()};
  wait_.emplace(shard, waiter_);
  waiter_.wake(left_ns);
  return {Destination::Status::kWait};
}

bool Router::bear_setback(bool connection_lost) {
  const int64_t now_ns = shards_[0].loop().now_ns();
  const uint64_t map_changes = shards_.map().changes();
  if (!setbacks_ || setbacks_->map_changes != map_changes) setbacks_ = {map_changes, now_ns, 0};
  setbacks_->losses += connection_lost ? 1 : 0;
  if (setbacks_->losses <= kMaxLosses && now_ns - setbacks_->since_ns < shards_.timeout_ns())
    return true;
  setbacks_.reset();
  return false;
}

void Router::hold() {
  if (!held_) held_.emplace(shards_.pauses().held, waiter_);
}

bool Router::judge_pause(const Request& request) {
  const protocol::Pause enough = pause_that_holds(*request.command);
  const Placement placement = place(request);
  for (size_t index = 0; index < shards_.size(); ++index) {
    const bool concerned = placement.kind != Placement::Kind::kOneShard || placement.shard == index;
    if (!concerned || shards_[index].pause() < enough) continue;
    hold();
    return true;
  }
  held_.reset();
  return false;
}

int64_t Router::wait_left_ns(Shard& shard) {
  if (!wait_ || &wait_->shard != &shard) wait_.emplace(shard, waiter_);
  Session& session = shard.session();
  if (session.failed_attempts() != wait_->failed_attempts) return 0;
  session.attempt_now();
  return wait_->since_ns + session.max_wait_ns() - shard.loop().now_ns();
}

}  // namespace stele::proxy
