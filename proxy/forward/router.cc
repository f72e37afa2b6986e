#include "proxy/forward/router.h"

#include <fmt/core.h>

#include <cassert>

#include "common/commands/table.h"

namespace stele::proxy {

Router::Wait::Wait(Shard& awaited, Waiter& waiter)
    : shard(awaited),
      registration(shard.waiters(), waiter),
      since_ns(shard.loop().now_ns()),
      failed_attempts(shard.session().failed_attempts()) {}

Placement Router::place(const Request& request) {
  using Kind = Placement::Kind;
  assert(request.runnable);
  if (shards_.size() == 1) return {Kind::kOneShard};
  Placement placement;
  const auto include = [&](uint16_t slot) {
    const int owner = shards_.slots().owner(slot);
    if (owner < 0) {
      placement = {Kind::kUnserved, 0, slot};
    } else if (placement.kind == Kind::kAnywhere) {
      placement = {Kind::kOneShard, static_cast<size_t>(owner)};
    } else if (placement.kind == Kind::kOneShard && placement.shard != static_cast<size_t>(owner)) {
      placement.kind = Kind::kSeveralShards;
    }
  };
  if (request.command->routing.has(commands::kToSubscribers)) include(0);
  if (request.is("spublish")) include(protocol::slot_of(request.args[1]));
  // With a malformed key count it goes anywhere, for the error.
  if (commands::find_keys(*request.command, request.args, key_positions_)) {
    for (const size_t position : key_positions_) include(protocol::slot_of(request.args[position]));
  }
  return placement;
}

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
      return reach(shards_[0]);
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

void Router::hold() {
  if (!held_) held_.emplace(shards_.pauses().held, waiter_);
}

bool Router::judge_pause(const Request& request) {
  const commands::Command& command = *request.command;
  const bool writes = command.has(commands::kWrite | commands::kMayReplicate) &&
                      !command.routing.has(commands::kRunsScript);
  const protocol::Pause enough = writes ? protocol::Pause::kWrites : protocol::Pause::kAll;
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
