#include "proxy/forward/upstream.h"

#include <cassert>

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
  assert(!exchange->local);
  if (!link_.in_use()) connect();
  exchanges_.push_back(std::move(exchange));
}

void Upstream::drain(const std::shared_ptr<void>& unfinished) {
  if (exchanges_.empty() || lane_ == Lane::kPause) return;
  const Ref<Exchange> last(new Exchange);
  last->unanswered = last->harmless_tail = 1;
  last->on_reply = [unfinished](std::string_view /*reply*/) {};
  add(last);
  resp::write_request(requests(), {protocol::kCommand, "PING"});
}

void Upstream::connect() {
  greeting_replies_ = shard_.connect(link_, db_, protocol_);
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
  if (exchanges_.empty()) {
    fail("it sent a reply that nobody asked for");
    return Step::kFailed;
  }
  const Ref<Exchange> exchange = exchanges_.front();
  assert(exchange->unanswered > 0);
  resp::Input& input = link_.input();
  size_t taken = 0;
  ScanStatus status = ScanStatus::kComplete;
  while (exchange->unanswered > 0 && status == ScanStatus::kComplete) {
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

void Upstream::fail(std::string_view why) {
  const bool sent = greeting_replies_ == 0;
  const std::string error = shard_.unreachable_error(why);
  if (reply_bytes_ > 0) exchanges_.front()->broken = true;
  link_.close();
  early_.clear();
  scanner_ = {};
  greeting_replies_ = reply_bytes_ = 0;

  for (const Ref<Exchange>& exchange : std::exchange(exchanges_, {})) {
    exchange->broken |= sent && exchange->unanswered > exchange->harmless_tail;
    for (; exchange->unanswered > 0; --exchange->unanswered) {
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
  auto& upstream = upstreams_[shard.index() * kPerShard + kind * protocol::kDatabases + db];
  if (!upstream) upstream = std::make_unique<Upstream>(shard, db, protocol, lane, errors_);
  return *upstream;
}

}  // namespace stele::proxy
