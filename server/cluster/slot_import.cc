#include "server/cluster/slot_import.h"

#include "common/protocol/safeguards.h"

namespace stele::server {

using protocol::enforced;
using protocol::Safeguard;

SlotImport::SlotImport(const NodeContext& context, ReplicaSet& replicas, size_t shard,
                       std::unique_ptr<PeerLink> link)
    : Listener(context.engine.store().journal()),
      context_(context),
      replicas_(replicas),
      shard_(shard),
      link_(std::move(link)) {
  assert(!context.engine.store().has_foreign_keys());
  start_listening();
  link_->send(peer::Welcome{});
}

void SlotImport::advance(int64_t now_ns) {
  if (flushed_ && !declined_) decline("a database of its own was flushed or swapped meanwhile");
  take_frames();
  if (bound_revision_ != 0) return await_swap(now_ns);
  const cluster::Parameters& parameters = context_.parameters();
  ended_ = !link_->failure().empty() || now_ns - link_->heard_ns() > parameters.promise_ns();
  if (ended_ || declined_) return;
  if (now_ns - link_->sent_ns() >= parameters.heartbeat_ns()) link_->send(peer::Alive{});
  if (!closed_ || (replicas_.pending() != 0 && enforced(Safeguard::kImportCommitted))) return;
  bound_revision_ = context_.state().shards[shard_].revision;
  bound_ns_ = now_ns;
  link_->send(peer::Sealed{bound_revision_});
}

void SlotImport::keep_alive() {
  link_->send(peer::Alive{});
  link_->flush();
}

void SlotImport::on_effect(const Effect& effect) {
  if (!effect.concerns_database()) return;
  flushed_ = true;
  context_.advance_by(0);
}

void SlotImport::take_frames() {
  while (!context_.engine.in_script() && (closed_ || !replicas_.full())) {
    std::optional<peer::Frame> frame = link_->front();
    if (!frame) return;
    if (const auto changes = frame->take<peer::Changes>(); changes && !closed_ && !declined_)
      apply(*changes, frame->body);
    if (frame->take<peer::Seal>()) closed_ = !declined_;
    link_->pop(*frame);
  }
}

void SlotImport::apply(const peer::Changes& part, std::string_view changes) {
  context_.engine.begin_batch();
  if (const std::string error = context_.replayer.apply(changes); !error.empty())
    return decline(error);
  if (!context_.engine.make_room())
    return decline("it has reached maxmemory, and may evict nothing");
  replicas_.close_batch();
  link_->send(peer::Ack{.copied_bytes = part.sent_bytes});
}

void SlotImport::await_swap(int64_t now_ns) {
  const cluster::Stored<cluster::ShardRecord>& record = context_.state().shards[shard_];
  ended_ = record.revision != bound_revision_;
  const bool deserted =
      !link_->failure().empty() || now_ns - bound_ns_ > context_.parameters().patience_ns();
  if (ended_ || !deserted || context_.view.proposing()) return;
  ended_ = !enforced(Safeguard::kImportOutlivesLink);
  // Writing the record again as it is decides the matter.
  if (!ended_)
    context_.view.propose(context_.view.swap_of(shard_, record), ClusterView::Binding::kNone);
}

// The source hangs up. Closing here, with its frames unread, could lose it the reason.
void SlotImport::decline(std::string_view why) {
  assert(!closed_);
  declined_ = true;
  link_->send(peer::Decline{}, why);
}

}  // namespace stele::server
