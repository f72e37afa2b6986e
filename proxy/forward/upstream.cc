#include "proxy/forward/upstream.h"

#include <cassert>

#include "common/protocol/safeguards.h"

namespace stele::proxy {

using ScanStatus = resp::ReplyScanner::Status;

Upstream::Upstream(Shard& shard, int db, resp::Protocol protocol, Lane lane, Errors& errors)
    : shard_(shard),
      db_(db),
      protocol_(protocol),
      lane_(lane),
      errors_(errors),
      link_(shard.loop(), *this) {}

bool Upstream::suits(const Upstream& wanted) const {
  return this == &wanted ||
         (db_ == wanted.db_ && protocol_ == wanted.protocol_ &&
          (lane_ == Lane::kBulk || lane_ == Lane::kSlow) && wanted.lane_ == Lane::kShort);
}

void Upstream::add(Ref<Exchange> exchange) {
  assert(!exchange->local && !superseded());
  if (!link_.in_use()) connect();
  exchanges_.push_back(std::move(exchange));
}

void Upstream::drain(const std::shared_ptr<void>& unfinished) {
  if (exchanges_.empty() || lane_ == Lane::kPause || superseded()) return;
  const Ref<Exchange> last(new Exchange);
  last->unanswered = last->harmless_tail = 1;
  last->on_reply = [unfinished](std::string_view /*reply*/) {};
  add(last);
  resp::write_request(requests(), {protocol::kCommand, "PING"});
}

void Upstream::on_superseded() {
  if (exchanges_.empty() || greeting_replies_ > 0)
    end("it is no longer the primary", Exchange::Carrier::kNoneSinceRedirection);
}

void Upstream::connect() {
  greeting_replies_ = shard_.connect(link_, db_, protocol_, rdma::stream::RingSize::kLarge);
  user_ = shard_.own_user();
  if (!shard_.is_stele()) return;
  resp::write_request(link_.output(), {protocol::kCommand, "SHARE", std::to_string(db_),
                                       std::to_string(static_cast<int>(protocol_))});
  ++greeting_replies_;
}

void Upstream::switch_user(const std::string& name) {
  user_ = name;
  if (shard_.has_users()) resp::write_request(requests(), {protocol::kCommand, "AS", name});
}

void Upstream::on_replies() {
  Step step = Step::kTookReply;
  while (step == Step::kTookReply && !link_.input().empty()) {
    step = greeting_replies_ > 0 ? take_greeting_reply() : deliver();
  }
  // Only now, so that the descriptors which came behind their replies are already in place.
  for (const Ref<Exchange>& exchange : answered_) {
    if (exchange->owner != nullptr) exchange->owner->on_replies();
  }
  answered_.clear();
  if (superseded() && exchanges_.empty()) link_.close();
  link_.receive();
}

Upstream::Step Upstream::take_greeting_reply() {
  const std::string_view input = link_.input().data();
  const auto [status, bytes] = resp::ReplyScanner().scan(input);
  if (status == ScanStatus::kIncomplete) return Step::kNeedsInput;
  if (status == ScanStatus::kError || input[0] == '-') {
    fail(std::string(input.substr(1, std::min<size_t>(input.find('\r') - 1, 300))));
    return Step::kFailed;
  }
  link_.input().consume(bytes);
  if (--greeting_replies_ == 0) link_.output().splice(early_);
  return Step::kTookReply;
}

Upstream::Step Upstream::deliver() {
  if (is_redirection(link_.input().data())) return take_redirection();
  if (exchanges_.empty()) {
    fail("it sent a reply that nobody asked for");
    return Step::kFailed;
  }
  const Ref<Exchange> exchange = exchanges_.front();
  assert(exchange->unanswered > 0);
  resp::Input& input = link_.input();
  size_t taken = 0;
  ScanStatus status = ScanStatus::kComplete;
  while (exchange->unanswered > 0 && status == ScanStatus::kComplete &&
         !is_redirection(input.data().substr(taken))) {
    const resp::ReplyScanner::Progress progress = scanner_.scan(input.data().substr(taken));
    status = progress.status;
    taken += progress.bytes;
    reply_bytes_ += progress.bytes;
    if (status != ScanStatus::kComplete) break;
    --exchange->unanswered;
    exchange->largest_reply_bytes =
        std::max(exchange->largest_reply_bytes, std::exchange(reply_bytes_, 0));
  }
  // A long reply is passed on as it comes.
  if (exchange->sink != nullptr) exchange->sink->lend(input.data().substr(0, taken), input.block());
  input.consume(taken);
  if (status == ScanStatus::kError) {
    exchange->broken = true;
    fail("it sent a malformed reply");
    return Step::kFailed;
  }
  if (exchange->unanswered == 0) exchanges_.pop_front();
  if (exchange->on_reply && exchange->unanswered == 0) {
    exchange->on_reply(exchange->buffer.take_string());
  }
  if (exchange->owner != nullptr) answered_.push_back(exchange);
  return status == ScanStatus::kComplete ? Step::kTookReply : Step::kNeedsInput;
}

Upstream::Step Upstream::take_redirection() {
  const std::optional<std::string_view> reply = resp::ReplyReader(link_.input().data()).raw_value();
  if (!reply) return Step::kNeedsInput;
  shard_.take_redirection(std::string(*reply), told_version_);
  end("it turns commands away", Exchange::Carrier::kNoneSinceRedirection);
  return Step::kFailed;
}

void Upstream::end(std::string_view why, Exchange::Carrier returned_as) {
  const bool lost = returned_as == Exchange::Carrier::kNoneSinceLoss;
  const bool may_have_run = lost && greeting_replies_ == 0;
  const std::string error = shard_.unreachable_error(why);
  if (lost && shard_.in_cluster() && !superseded() && !exchanges_.empty())
    shard_.session().doubt(why);
  if (reply_bytes_ > 0) exchanges_.front()->broken = true;
  link_.close();
  early_.clear();
  scanner_ = {};
  greeting_replies_ = reply_bytes_ = 0;
  told_version_ = -1;

  for (const Ref<Exchange>& exchange : std::exchange(exchanges_, {})) {
    exchange->broken |=
        may_have_run && exchange->unanswered > exchange->harmless_tail &&
        (!exchange->way || protocol::enforced(protocol::Safeguard::kLostWritesNeverResent));
    if (exchange->way && !exchange->broken) exchange->carrier = returned_as;
    for (; exchange->in_flight(); --exchange->unanswered) {
      if (exchange->broken || exchange->sink == nullptr) continue;
      resp::Writer(*exchange->sink, protocol_).error(error);
      if (exchange->owner != nullptr) errors_.count(error);
    }
    if (exchange->owner != nullptr) exchange->owner->on_lost(*exchange);
  }
}

Upstream& UpstreamPool::get(Shard& shard, int db, resp::Protocol protocol, Lane lane) {
  assert(db >= 0 && db < protocol::kDatabases);
  const size_t kind = static_cast<size_t>(lane) * 2 + (protocol == resp::Protocol::kResp3 ? 1 : 0);
  const size_t position = shard.index() * kPerShard + kind * protocol::kDatabases + db;
  if (position >= upstreams_.size()) upstreams_.resize((shard.index() + 1) * kPerShard);
  auto& upstream = upstreams_[position];
  if (upstream && upstream->superseded()) superseded_.push_back(std::exchange(upstream, nullptr));
  if (!upstream) upstream = std::make_unique<Upstream>(shard, db, protocol, lane, errors_);
  return *upstream;
}

void UpstreamPool::trim() {
  const auto is_spent = [](const std::unique_ptr<Upstream>& upstream) {
    return upstream && upstream->superseded() && upstream->idle();
  };
  std::erase_if(superseded_, is_spent);
  for (auto& upstream : upstreams_) {
    if (is_spent(upstream)) upstream.reset();
  }
}

}  // namespace stele::proxy
