#include "server/cluster/replica_set.h"

#include <algorithm>

#include "common/base/log.h"
#include "common/protocol/safeguards.h"

namespace stele::server {

using protocol::enforced;
using protocol::Safeguard;
using ReplicaStage = RemoteReplica::Stage;

ReplicaSet::ReplicaSet(const NodeContext& context, size_t shard, int64_t epoch)
    : context_(context),
      log_(context.log),
      shard_(shard),
      epoch_(epoch),
      feed_(context.engine, context.uncommitted) {}

void ReplicaSet::follow_record(const cluster::ShardRecord& record) {
  assert(record.epoch == epoch_);
  replicas_.remove_if([&](const RemoteReplica& replica) {
    const bool dropped =
        replica.stage() == ReplicaStage::kListed && record.find(replica.member().id) == nullptr;
    if (dropped) log::info("{} has left shard {}", replica.member().name, shard_);
    return dropped;
  });
  if (joiner() != nullptr && record.find(joiner()->member().id) != nullptr) {
    log::info("{} is a replica of shard {}, after a copy of {} keys", joiner()->member().name,
              shard_, joiner()->copied_keys());
    replicas_.back().note_listed();
  }
  for (const cluster::Member& member : std::span(record.members).subspan(1)) {
    if (find(member.id) == nullptr)
      replicas_.emplace_front(context_, feed_, shard_, epoch_, member, ReplicaStage::kListed);
  }
  settle();
}

void ReplicaSet::invite(const cluster::Member& spare) {
  assert(joiner() == nullptr);
  replicas_.emplace_back(context_, feed_, shard_, epoch_, spare, ReplicaStage::kCopying);
  context_.advance_by(0);
}

void ReplicaSet::abandon_joiner() {
  assert(joiner() != nullptr);
  replicas_.pop_back();
  settle();
}

void ReplicaSet::close_batch() {
  if (context_.engine.store().updating()) return;
  feed_.catch_up();
  if (!feed_.has_batch()) {
    for (RemoteReplica& replica : replicas_) replica.send(nullptr);
    return;
  }
  if (feed_.overflowed()) {
    for (RemoteReplica& replica : replicas_)
      replica.give_up("one update has changed more than 1 GiB");
  }
  const Log::Batch batch = feed_.take_batch({log_.end().batch + 1, epoch_});
  log_.append(batch);
  context_.uncommitted.advance(batch.position.batch, log_.committed(), /*any=*/true);
  for (RemoteReplica& replica : replicas_) replica.send(&batch);
}

bool ReplicaSet::take_frames() {
  bool due = false;
  for (RemoteReplica& replica : replicas_) due |= replica.take_frames();
  settle();
  return due;
}

void ReplicaSet::advance(int64_t now_ns) {
  close_batch();
  for (RemoteReplica& replica : replicas_) replica.advance(now_ns);
  settle();
}

void ReplicaSet::keep_alive(int64_t now_ns) {
  for (RemoteReplica& replica : replicas_) replica.keep_alive(now_ns);
}

void ReplicaSet::discount_pause(int64_t pause_ns, int64_t now_ns) {
  for (RemoteReplica& replica : replicas_) replica.discount_pause(pause_ns, now_ns);
}

uint64_t ReplicaSet::pending() const {
  const uint64_t last = log_.end().batch + (feed_.has_batch() ? 1 : 0);
  return has_committed(last) ? 0 : last;
}

const RemoteReplica* ReplicaSet::joiner() const {
  return !replicas_.empty() && replicas_.back().stage() != ReplicaStage::kListed ? &replicas_.back()
                                                                                 : nullptr;
}

const RemoteReplica* ReplicaSet::find(int64_t id) const {
  const auto found =
      std::ranges::find(replicas_, id, [](const RemoteReplica& each) { return each.member().id; });
  return found != replicas_.end() ? &*found : nullptr;
}

bool ReplicaSet::counts(const RemoteReplica& replica, int64_t now_ns) const {
  if (replica.stage() == ReplicaStage::kCopying) return false;
  if (replica.stage() == ReplicaStage::kCounted) return enforced(Safeguard::kJoinerCounted);
  const bool silent = now_ns - replica.heard_ns() > context_.parameters().patience_ns();
  return !silent || enforced(Safeguard::kDropFollowsRecord);
}

void ReplicaSet::settle() {
  const int64_t now_ns = context_.loop.now_ns();
  const uint64_t before = log_.committed();
  uint64_t least = log_.end().batch;
  uint64_t most = before;
  bool logging = false;
  mandate_ends_ns_ = kForever;
  for (const RemoteReplica& replica : replicas_) {
    logging |= replica.stage() != ReplicaStage::kCopying;
    if (!counts(replica, now_ns)) continue;
    least = std::min(least, replica.acknowledged().value_or(before));
    most = std::max(most, replica.acknowledged().value_or(before));
    mandate_ends_ns_ = std::min(mandate_ends_ns_, replica.mandate_ends_ns());
  }
  const bool was_logging = feed_.logging();
  feed_.set_logging(logging);
  log_.commit(most > least && !enforced(Safeguard::kCommitAwaitsAll) ? most : least);
  context_.uncommitted.advance(log_.end().batch, log_.committed(), pending() != 0);
  // Otherwise the update's end seals what it can.
  Store& store = context_.engine.store();
  if ((log_.committed() != before || was_logging != logging) && !store.updating())
    store.exposure().on_replicated();
}

}  // namespace stele::server
