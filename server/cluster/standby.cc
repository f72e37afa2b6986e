#include "server/cluster/standby.h"

#include "common/base/log.h"
#include "common/protocol/safeguards.h"
#include "server/cluster/choices.h"

namespace stele::server {

using protocol::enforced;
using protocol::Safeguard;

Standby::Standby(const NodeContext& context, size_t shard, int64_t id, bool has_log)
    : context_(context),
      log_(context.log),
      shard_(shard),
      id_(id),
      has_log_(has_log),
      epoch_(record().epoch),
      heard_ns_(context.loop.now_ns()) {}

void Standby::attach(std::unique_ptr<PeerLink> link) {
  link_ = std::move(link);
  epoch_ = record().epoch;
  heard_ns_ = context_.loop.now_ns();
  ack_ = {};
  link_->send(peer::Welcome{log_.end()});
  take_frames();
}

void Standby::take_frames() {
  if (!link_) return;
  context_.engine.begin_batch();
  heard_ns_ = std::max(heard_ns_, link_->heard_ns());
  bool any = false;
  while (std::optional<peer::Frame> frame = link_->front()) {
    take(*frame);
    if (!failure_.empty()) break;
    link_->pop(*frame);
    any = true;
  }
  if (!failure_.empty()) {
    link_->send(peer::Decline{}, "it cannot apply a change: " + failure_);
    link_->flush();
  }
  if (!failure_.empty() || !link_->failure().empty()) {
    link_.reset();
    return context_.advance_by(0);
  }
  if (any) {
    acknowledge();
    context_.engine.host().after_commands();
  } else if (link_->heard_ns() - link_->sent_ns() >= context_.parameters().heartbeat_ns()) {
    // A long frame is arriving.
    link_->send(peer::Alive{});
  }
}

void Standby::advance(int64_t now_ns) {
  if (std::exchange(epoch_, record().epoch) != record().epoch) {
    heard_ns_ = now_ns;
    if (enforced(Safeguard::kOldEpochRefused)) link_.reset();
  }
  const bool silent = now_ns - heard_ns_ >= promise_ns();
  if (!silent) context_.advance_by(heard_ns_ + promise_ns());
  if (record().find(id_) == nullptr) {
    if (was_listed_ || silent || resigning_) link_.reset();
    return;
  }
  was_listed_ = true;
  ClusterView& view = context_.view;
  if (view.proposing()) return;
  if (resigning_) {
    // If the primary has gone, this may be the last copy, and its snapshot the best.
    if (link_)
      view.propose(view.swap_of(shard_, without(record(), id_)), ClusterView::Binding::kNone);
    return;
  }
  const cluster::Member& primary = record().members.front();
  if (!silent && !context_.state().is_dead(primary)) return;
  if (view.reachable()) {
    log::warning("taking over shard {}: its primary {} {}", shard_, primary.name,
                 silent ? "is silent" : "has restarted, or was forgotten");
  }
  view.propose(
      view.swap_of(shard_, led_by(without(record(), primary.id), id_, /*handed_over=*/false)),
      ClusterView::Binding::kNone);
}

void Standby::keep_alive() {
  if (!link_) return;
  link_->send(peer::Alive{});
  link_->flush();
}

int64_t Standby::promise_ns() const {
  const cluster::Parameters& parameters = context_.parameters();
  return enforced(Safeguard::kPromiseOutlastsMandate) ? parameters.promise_ns()
                                                      : parameters.mandate_ns();
}

void Standby::take(peer::Frame& frame) {
  if (const auto batch = frame.take<peer::Batch>()) {
    take_batch(*batch, frame);
  } else if (const auto heartbeat = frame.take<peer::Heartbeat>()) {
    ack_.heartbeat_ns = heartbeat->sent_ns;
    if (has_log_) log_.commit(heartbeat->committed);
  } else if (const auto changes = frame.take<peer::Changes>(); changes && !has_log_) {
    failure_ = context_.replayer.apply(frame.body);
    ack_.copied_bytes = changes->sent_bytes;
  } else if (const auto start = frame.take<peer::Start>(); start && !has_log_) {
    log_.restart_at(start->position);
    has_log_ = true;
  }
}

void Standby::take_batch(const peer::Batch& batch, const peer::Frame& frame) {
  if (!has_log_ || batch.position.batch != log_.end().batch + 1) {
    if (enforced(Safeguard::kLogMustContinue)) failure_ = "the log has a gap";
    if (!failure_.empty()) return;
    log_.restart_at({batch.position.batch - 1, batch.position.epoch});
  }
  failure_ = context_.replayer.apply(frame.body);
  log_.append({batch.position, frame.body, Ref<Shared>(frame.owner)});
  log_.commit(batch.committed);
}

void Standby::acknowledge() {
  if (has_log_) ack_.batch = static_cast<int64_t>(log_.end().batch);
  const int64_t for_ns = promise_ns();
  promised_until_ns_ = context_.loop.now_ns() + for_ns;
  link_->send(ack_);
  // Nothing else is coming that could share the write.
  link_->flush();
}

}  // namespace stele::server
