#include "server/cluster/remote_replica.h"

#include "common/protocol/safeguards.h"

namespace stele::server {

using protocol::enforced;
using protocol::Safeguard;

RemoteReplica::RemoteReplica(const NodeContext& context, Feed& feed, size_t shard, int64_t epoch,
                             cluster::Member member, Stage stage)
    : context_(context),
      feed_(feed),
      shard_(shard),
      epoch_(epoch),
      member_(std::move(member)),
      stage_(stage),
      heard_ns_(context.loop.now_ns()) {}

bool RemoteReplica::take_frames() {
  const bool had_log = acknowledged_.has_value();
  while (link_) {
    std::optional<peer::Frame> frame = link_->front();
    if (!frame) break;
    heard_ns_ = link_->heard_ns();
    const std::optional<peer::Ack> ack = frame->take<peer::Ack>();
    const std::optional<peer::Welcome> welcome = frame->take<peer::Welcome>();
    link_->pop(*frame);
    if (ack && welcomed_) take_ack(*ack);
    if (welcome && !welcomed_) take_welcome(*welcome);
  }
  if (!link_) return false;
  if (link_->failure().empty())
    return stage_ == Stage::kCopying || had_log != acknowledged_.has_value();
  lose_link();
  return true;
}

void RemoteReplica::advance(int64_t now_ns) {
  if (!link_ && !given_up_ && now_ns >= dial_ns_) {
    using Purpose = peer::Hello::Purpose;
    const Purpose purpose = stage_ == Stage::kCopying ? Purpose::kJoin : Purpose::kFollow;
    link_ = context_.dial(member_, {.purpose = purpose, .shard = shard_, .epoch = epoch_});
    dial_ns_ = now_ns + context_.parameters().heartbeat_ns();
  }
  if (!link_) return;
  // A connection may hang where a new one would not.
  const int64_t silence_ns = now_ns - std::max(link_->heard_ns(), heard_ns_);
  if (silence_ns > context_.parameters().patience_ns()) return lose_link();
  if (!welcomed_) return;
  if (now_ns - beat_ns_ >= context_.parameters().heartbeat_ns() / 2) beat(now_ns);
  if (stage_ == Stage::kCopying && !context_.engine.store().updating()) step_copy(now_ns);
}

void RemoteReplica::keep_alive(int64_t now_ns) {
  if (!welcomed_) return;
  beat(now_ns);
  link_->flush();
}

void RemoteReplica::send(const Log::Batch* batch) {
  if (copy_) copy_->send_changes(*link_);
  if (batch == nullptr || !following_) return;
  link_->send(peer::Batch{batch->position, context_.log.committed()}, batch->changes,
              batch->owner.get());
}

void RemoteReplica::give_up(std::string_view why) {
  failure_ = why;
  given_up_ = true;
  copy_.reset();
  link_.reset();
  welcomed_ = following_ = false;
  context_.advance_by(0);
}

std::string_view RemoteReplica::fault(int64_t now_ns) const {
  if (!failure_.empty()) return failure_;
  if (context_.state().is_dead(member_)) return "it has restarted, or was forgotten";
  return now_ns - heard_ns_ > context_.parameters().patience_ns() ? "it does not answer" : "";
}

void RemoteReplica::take_welcome(const peer::Welcome& welcome) {
  const Log& log = context_.log;
  if (stage_ != Stage::kCopying) {
    if (!log.continues(welcome.end) && enforced(Safeguard::kLogMustContinue))
      return give_up("its log is not a part of the primary's");
    following_ = true;
    for (uint64_t sent = std::max(welcome.end.batch, log.committed()); sent < log.end().batch;)
      send(&log.at(++sent));
  }
  welcomed_ = true;
  failure_.clear();
  beat(context_.loop.now_ns());
}

void RemoteReplica::take_ack(const peer::Ack& ack) {
  if (copy_) copy_->on_ack(ack);
  if (ack.batch >= 0 && following_)
    acknowledged_ = std::min<uint64_t>(ack.batch, context_.log.end().batch);
  const int64_t mandate_ns = context_.parameters().mandate_ns();
  if (ack.heartbeat_ns == 0 || ack.heartbeat_ns + mandate_ns <= mandate_ends_ns_) return;
  const bool from_sending = enforced(Safeguard::kMandateCountsFromSending);
  mandate_ends_ns_ =
      (from_sending ? std::min(ack.heartbeat_ns, beat_ns_) : context_.loop.now_ns()) + mandate_ns;
}

void RemoteReplica::step_copy(int64_t now_ns) {
  if (!copy_) copy_.emplace(feed_, std::nullopt, /*with_catalog=*/true);
  if (!copy_->failure().empty()) return give_up(copy_->failure());
  copy_->step(*link_);
  copied_keys_ = copy_->keys();
  if (copy_->can_step()) context_.advance_by(now_ns);
  // Counting one that has given no mandate would stop the shard until it has.
  if (!copy_->caught_up() || mandate_ends_ns_ <= now_ns) return;
  assert(!feed_.has_batch());
  copy_.reset();
  stage_ = Stage::kCounted;
  following_ = true;
  link_->send(peer::Start{context_.log.end()});
}

void RemoteReplica::beat(int64_t now_ns) {
  beat_ns_ = now_ns;
  link_->send(peer::Heartbeat{now_ns, context_.log.committed()});
}

// A member gets a second attempt, which shows at once if its process has gone.
void RemoteReplica::lose_link() {
  const std::string why = link_->failure().empty() ? "it does not answer" : link_->failure();
  if (stage_ == Stage::kCopying) return give_up(why);
  if (!welcomed_ || stage_ == Stage::kCounted) failure_ = why;
  link_.reset();
  welcomed_ = following_ = false;
}

}  // namespace stele::server
