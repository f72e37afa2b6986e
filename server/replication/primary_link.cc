#include "server/replication/primary_link.h"

#include <fmt/core.h>

namespace stele::server {
namespace {

constexpr int64_t kDialPrimaryNs = 5 * kSecond;
constexpr int64_t kLinkTickNs = 200 * kMillisecond;
constexpr size_t kMaxReplyLineBytes = 4096;

}  // namespace

PrimaryLink::PrimaryLink(const Loader::Context& context, net::Address primary, SyncState& state,
                         Owner& owner)
    : context_(context),
      engine_(context.engine),
      address_(primary.text()),
      state_(state),
      owner_(owner),
      link_(context.loop, *this),
      handshake_(engine_.config().replication, state.position, link_.output()),
      advance_timer_(context.loop.timer([this] { advance(); })),
      tick_timer_(context.loop.timer([this] { tick(); })),
      heard_ns_(context.loop.now_ns()) {
  primary.tls = engine_.config().connections.tls.replication;
  link_.connect(primary, kDialPrimaryNs);
  tick_timer_->start(kLinkTickNs);
}

void PrimaryLink::on_replies() {
  heard_ns_ = context_.loop.now_ns();
  silence_ns_ = 0;
  advance();
}

void PrimaryLink::advance() {
  // A script of the primary's may be running further up the stack.
  if (advancing_) return;
  if (stage_ == Stage::kEnded) {
    if (!loader_) owner_.on_ended(end_, std::string(end_reason_));
    return;
  }
  advancing_ = true;
  engine_.begin_batch();
  for (bool more = true; more;) {
    if (stage_ <= Stage::kAwaitingSnapshot) {
      more = take_line();
    } else {
      more = stage_ == Stage::kSnapshot ? take_snapshot()
                                        : stage_ == Stage::kCommands && take_command();
    }
  }
  advancing_ = false;
  engine_.host().after_commands();
}

bool PrimaryLink::take_line() {
  const std::string_view input = link_.input().data();
  const size_t length = input.substr(0, kMaxReplyLineBytes).find('\n');
  if (length == std::string_view::npos) {
    input.size() < kMaxReplyLineBytes ? link_.receive()
                                      : end(End::kBroken, "it does not speak RESP");
    return false;
  }
  const std::string line(
      input.substr(0, length - (length > 0 && input[length - 1] == '\r' ? 1 : 0)));
  link_.input().consume(length + 1);
  if (!line.empty()) take_reply(line);
  return true;
}

void PrimaryLink::take_reply(std::string_view line) {
  using Outcome = SyncHandshake::Outcome;
  if (stage_ == Stage::kHandshake) {
    const Outcome outcome = handshake_.take(line, link_.output());
    if (outcome == Outcome::kContinue) begin_commands(/*full=*/false);
    if (outcome == Outcome::kFullSync) stage_ = Stage::kAwaitingSnapshot;
    if (outcome != Outcome::kRefused) return;
  } else if ((frame_ = SnapshotFrame::announced_by(line))) {
    stage_ = Stage::kSnapshot;
    state_ = {};
    owner_.on_full_sync();
    loader_ = std::make_unique<Loader>(
        context_, [this] { advance_timer_->start(0); },
        [this](const std::string& error) { on_loaded(error); });
    return;
  }
  const char* advice = line.starts_with("-NOAUTH") ? "; set masterauth" : "";
  end(End::kBroken, fmt::format("it answered \"{}\"{}", line.substr(0, 300), advice));
}

bool PrimaryLink::take_snapshot() {
  if (!loader_->has_room()) return false;
  const SnapshotFrame::Part part = frame_->take(link_.input().data());
  loader_->feed(part.bytes);
  link_.input().consume(part.consumed);
  if (part.last) {
    loader_->finish();
    stage_ = Stage::kLoading;
  } else {
    link_.receive();
  }
  return false;
}

bool PrimaryLink::take_command() {
  if (applier_->closed()) {
    end(End::kBroken, "a client has killed the connection");
    return false;
  }
  using Parsed = resp::RequestParser::Status;
  resp::Input& input = link_.input();
  const Parsed parsed =
      deferred_ ? Parsed::kComplete : parser_.parse(input.data(), {protocol::kMaxValueBytes});
  if (parsed == Parsed::kError) end(End::kUnfit, "its commands are malformed: " + parser_.error());
  if (parsed == Parsed::kIncomplete) {
    const bool fits = input.size() <= engine_.config().connections.client_query_buffer_limit;
    fits ? link_.receive(parser_.frame_bytes())
         : end(End::kUnfit, "a command is larger than client-query-buffer-limit");
  }
  if (parsed != Parsed::kComplete) return false;

  const resp::Args args = parser_.args();
  if (!args.empty() && resp::is_word(args[0], "replconf")) {
    acknowledge();
  } else if (!args.empty() && !resp::is_word(args[0], "ping")) {
    const Applier::Status status = applier_->apply(args);
    deferred_ = status == Applier::Status::kDeferred;
    if (status == Applier::Status::kFailed) end(End::kUnfit, applier_->failure());
    if (status != Applier::Status::kApplied) return false;
  }
  read_offset_ += static_cast<int64_t>(parser_.consumed());
  engine_.traffic().input_bytes += parser_.consumed();
  input.consume(parser_.consumed());
  if (!applier_->in_transaction()) {
    state_.position.offset = read_offset_;
    state_.db = applier_->db();
  }
  return true;
}

void PrimaryLink::on_loaded(const std::string& error) {
  loader_.reset();
  if (!error.empty()) {
    end(End::kUnfit, "cannot load its snapshot: " + error);
  } else if (stage_ == Stage::kLoading) {
    state_.db = context_.report.stream_db;
    begin_commands(/*full=*/true);
  }
  advance_timer_->start(0);
}

void PrimaryLink::begin_commands(bool full) {
  stage_ = Stage::kCommands;
  state_.position = handshake_.position();
  read_offset_ = state_.position.offset;
  applier_.emplace(engine_, address_, state_.db, [this] { advance_timer_->start(0); });
  owner_.on_in_sync(full);
  acknowledge();
}

// A primary that reads nothing is told nothing more.
void PrimaryLink::acknowledge() {
  if (link_.unsent_bytes() > kMaxReplyLineBytes) return;
  resp::write_request(link_.output(), {"REPLCONF", "ACK", std::to_string(state_.position.offset)});
}

// Silence is counted in ticks, and only while the primary could be heard.
void PrimaryLink::tick() {
  if (stage_ == Stage::kEnded) return;
  tick_timer_->start(kLinkTickNs);
  if (stage_ == Stage::kCommands) acknowledge();
  // The primary has sent it all by now, and would take silence for death.
  if (loader_ && link_.unsent_bytes() == 0) link_.output().append("\n");
  if (advancing_ || !link_.receiving()) return;
  silence_ns_ += kLinkTickNs;
  const uint64_t timeout_seconds = engine_.config().replication.timeout_seconds;
  if (std::cmp_greater_equal(silence_ns_ / kSecond, timeout_seconds)) {
    end(End::kBroken, fmt::format("it was silent for {} s", timeout_seconds));
  }
}

// The first reason stands.
void PrimaryLink::end(End end, std::string why) {
  if (std::exchange(stage_, Stage::kEnded) == Stage::kEnded) return;
  if (end == End::kUnfit) state_.position.history.clear();
  end_ = end;
  end_reason_ = std::move(why);
  link_.close();
  if (loader_) loader_->abort(end_reason_);
  advance_timer_->start(0);
}

}  // namespace stele::server
