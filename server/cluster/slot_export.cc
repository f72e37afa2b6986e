#include "server/cluster/slot_export.h"

#include "common/base/log.h"

namespace stele::server {

SlotExport::SlotExport(const NodeContext& context, ReplicaSet& replicas, size_t shard,
                       const SlotMove& move)
    : context_(context), replicas_(replicas), shard_(shard), move_(move) {
  const cluster::ShardRecord& target = context.state().shards[move.target];
  link_ = context.dial(
      target.members.front(),
      {.purpose = peer::Hello::Purpose::kImport, .shard = move.target, .epoch = target.epoch},
      protocol::format_slots(move.slots));
}

void SlotExport::advance(int64_t now_ns) {
  if (proposed_) {
    if (context_.view.proposing()) return;
    if ((context_.state().shards[shard_].slots & move_.slots).any())
      return fail("a record changed meanwhile");
    log::info("moved slots {}, with {} keys, to shard {}", protocol::format_slots(move_.slots),
              keys(), move_.target);
    ended_ = true;
    return;
  }
  take_frames();
  const cluster::Parameters& parameters = context_.parameters();
  if (!link_->failure().empty()) return fail(link_->failure());
  if (now_ns - link_->heard_ns() > parameters.promise_ns()) return fail("it does not answer");
  if (copy_ && !copy_->failure().empty()) return fail(copy_->failure());
  if (fence_ && fence_->overdue(now_ns))
    return fail("the two shards could not be brought to a stop");
  if (now_ns - link_->sent_ns() >= parameters.heartbeat_ns()) link_->send(peer::Alive{});
  if (!welcomed_ || context_.engine.store().updating()) return;

  // A shard with no slots is in no proxy's map, so it has missed what was sent to all.
  if (!copy_)
    copy_.emplace(replicas_.feed(), move_.slots,
                  context_.state().shards[move_.target].slots.none());
  if (!sealing_) copy_->step(*link_);
  if (copy_->can_step()) context_.advance_by(now_ns);
  if (!fence_ && copy_->caught_up() && context_.view.reachable())
    fence_.emplace(context_, protocol::Safeguard::kMoveEndsLeases);
  if (fence_) conclude(now_ns);
}

void SlotExport::send_changes() {
  if (copy_ && !sealing_) copy_->send_changes(*link_);
}

void SlotExport::keep_alive() {
  link_->send(peer::Alive{});
  link_->flush();
}

void SlotExport::take_frames() {
  while (std::optional<peer::Frame> frame = link_->front()) {
    if (frame->take<peer::Welcome>()) welcomed_ = true;
    if (const auto ack = frame->take<peer::Ack>(); ack && copy_) copy_->on_ack(*ack);
    if (const auto sealed = frame->take<peer::Sealed>(); sealed && sealing_) {
      target_revision_ = sealed->revision;
      if (context_.state().shards[move_.target].revision < target_revision_)
        context_.view.refresh();
    }
    link_->pop(*frame);
  }
}

void SlotExport::conclude(int64_t now_ns) {
  fence_->advance(now_ns);
  if (!fence_->closed()) return;
  if (!std::exchange(sealing_, true)) link_->send(peer::Seal{});
  const int64_t known_revision = context_.state().shards[move_.target].revision;
  if (target_revision_ == 0 || known_revision < target_revision_) return;
  if (known_revision > target_revision_) return fail("its record changed meanwhile");
  if (replicas_.pending() == 0 && !context_.view.proposing()) propose();
}

void SlotExport::propose() {
  cluster::ShardRecord source = context_.state().shards[shard_];
  cluster::ShardRecord target = context_.state().shards[move_.target];
  source.slots &= ~move_.slots;
  target.slots |= move_.slots;
  cluster::Transaction both = context_.view.swap_of(shard_, source);
  const cluster::Transaction other = context_.view.swap_of(move_.target, target);
  both.conditions.insert(both.conditions.end(), other.conditions.begin(), other.conditions.end());
  both.puts.push_back(other.puts.front());
  context_.view.propose(std::move(both), ClusterView::Binding::kUntilDecided);
  proposed_ = true;
}

void SlotExport::fail(std::string_view why) {
  failure_ = fmt::format("cannot move slots to shard {}: {}", move_.target, why);
  ended_ = true;
}

}  // namespace stele::server
