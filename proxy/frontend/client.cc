#include "proxy/frontend/client.h"

#include "common/base/log.h"
#include "common/connection/handshake.h"
#include "common/protocol/safeguards.h"
#include "proxy/frontend/read_commands.h"
#include "proxy/tunnel/rules.h"

namespace stele::proxy {
namespace {

// While this much is unsent, the client's further requests wait. They are still read, so a client
// that writes everything before it reads anything cannot deadlock.
constexpr size_t kProxyPauseBytes = size_t{256} << 10;
// A client that is ahead of the server is held back by TCP once this much is waiting.
constexpr size_t kReadAheadBytes = size_t{1} << 20;
// After replies of this size they are sent, and other clients get a turn.
constexpr size_t kTurnBytes = size_t{256} << 10;
constexpr int64_t kMaxOutputDelayNs = 5 * kMillisecond;
// A transaction of reads that stops in mid-request, or after this much, has most likely been cut
// off by a buffer. Its rest is waited for, but not for long.
constexpr size_t kLongTransactionBytes = 1024;
constexpr int64_t kMaxTransactionWaitNs = 5 * kMillisecond;

}  // namespace

Client::Client(const Dependencies& shared, std::unique_ptr<net::Stream> stream, uint64_t id)
    : loop_(shared.loop),
      config_(shared.config.connections),
      stats_(shared.stats),
      errors_(shared.errors),
      uploader_(shared.uploader),
      burst_(shared.burst),
      owner_(shared.owner),
      timer_(loop_.timer([this] { serve(); })),
      requests_(channel_.input, shared.config.cluster_emulation),
      router_(shared.shards, *this),
      forwarder_(identity_, router_, shared.upstreams, replies_, errors_, shared.monitors, *this),
      local_commands_(shared.config, identity_, shared.thread, shared.users, forwarder_, replies_,
                      stats_, errors_, *this),
      pinning_(identity_, router_, shared.tunnels, replies_, local_commands_, errors_, stats_.reads,
               shared.monitors, *this),
      guard_(shared.config, shared.users, identity_, router_, replies_, pinning_, *this),
      run_(shared.reader, requests_, stats_, errors_, forwarder_, guard_, *this) {
  identity_.id = id;
  identity_.address = stream->peer().text();
  identity_.local_address = stream->local().text();
  identity_.in_cluster = shared.config.cluster_emulation;
  identity_.created_ns = identity_.active_ns = loop_.now_ns();
  channel_.open(std::move(stream));
  channel_.receive();
}

void Client::kill() {
  enter(State::kKilled);
  drain_until_ns_ = 0;
  wake(0);
}

void Client::kill_and_drain(int64_t timeout_ns) {
  kill();
  drain_until_ns_ = loop_.now_ns() + timeout_ns;
}

void Client::kill_if_idle(int64_t now_ns) {
  const bool awaits_reply = !replies_.empty() || !pinning_.quiet() || pinning_.blocking();
  if (awaits_reply || blocked_here() || pinning_.modes().listening()) return;
  const auto idle_seconds = static_cast<uint64_t>((now_ns - identity_.active_ns) / kSecond);
  if (idle_seconds > config_.timeout_seconds) kill();
}

void Client::on_users_changed() {
  run_.discard();
  if (guard_.on_users_changed()) return;
  enter(State::kClosing);
  wake(0);
}

connection::ClientReport Client::report() const {
  return {.identity = identity_,
          .modes = pinning_.modes(),
          .blocked = pinning_.blocking() || blocked_here(),
          .input_bytes = input_bytes(),
          .output_bytes = output_bytes(),
          .bypassed = channel_.is_open() && channel_.stream().bypassed()};
}

void Client::on_received(size_t bytes) {
  stats_.input_bytes += bytes;
  transaction_wait_ends_ns_ = 0;
  serve();
}

void Client::on_input_end(std::string_view error) {
  if (!error.empty()) enter(State::kKilled);
  serve();
}

void Client::serve() {
  identity_.active_ns = loop_.now_ns();
  collect_replies();
  const Stall stall = take_requests();
  forwarder_.end_batch();
  pinning_.end_batch();
  if (stall == Stall::kInput) router_.end_pipeline();
  if (channel_.input_ended()) {
    pinning_.on_input_end(stall == Stall::kInput);
    // As in Redis, a command that a pause holds is dropped with its client.
    if ((stall == Stall::kInput && !pinning_.active()) || blocked_here()) enter(State::kClosing);
  }

  const size_t queued_bytes = channel_.output.size();
  const bool delayed = delays_output(stall);
  in_burst_ = !delayed && joins_burst(stall);
  if (!delayed && !in_burst_) flush();
  const size_t unsent_bytes = output_bytes();
  check_limits(unsent_bytes);
  if (state_ != State::kOpen) {
    if (download_ && !download_->go_on()) download_.reset();
    const bool owes_nothing =
        replies_.empty() && !run_.active() && !download_ && channel_.drained();
    if (state_ == State::kKilled || owes_nothing) return close();
    // The peer may still be writing, and may not read until it is done.
    if (!run_.active()) requests_.clear();
  }

  report_memory(input_bytes() + unsent_bytes);
  if (in_burst_) return;

  const bool was_full = queued_bytes >= kProxyPauseBytes;
  if (stall == Stall::kTurn || (was_full && !output_full())) wake(0);
  const bool reads_ahead = !upload_ && requests_.bytes() < kReadAheadBytes;
  if (stall == Stall::kInput || output_full() || reads_ahead) {
    channel_.receive(requests_.parser().frame_bytes(),
                     upload_ ? upload_->max_read_bytes() : SIZE_MAX);
  }
}

void Client::collect_replies() {
  if (replies_.resending()) [[unlikely]] {
    forwarder_.resend(state_ == State::kKilled);
  }
  if (replies_.drain() == ReplyQueue::Drain::kBroken) {
    replies_.clear();
    enter(State::kClosing);
  }
  if (!pinning_.active() || !replies_.empty() || state_ != State::kOpen) return;
  // An invalidation may not come before the value that it is about.
  if (run_.active() || upload_) return;
  // A subscriber that falls behind is closed by its limit, as in Redis, rather than waited for.
  if (output_full() && !pinning_.modes().subscribed()) return;
  const Pinning::Delivery delivery = pinning_.deliver(channel_.output);
  if (delivery == Pinning::Delivery::kRewound) requests_.put_back(pinning_.take_rewound());
  if (delivery == Pinning::Delivery::kStateLost) enter(State::kClosing);
}

Client::Stall Client::take_requests() {
  const size_t turn_end_bytes = channel_.output.size() + kTurnBytes;
  while (true) {
    if (run_.active() && !run_.done()) return Stall::kServer;
    if (run_.active()) {
      if (const commands::Command* last = run_.finish(reply())) identity_.last_command = last;
      if (pinning_.active()) collect_replies();
    }
    if (const auto stall = upload_ ? advance_upload() : std::nullopt) return *stall;
    if (state_ != State::kOpen || !replies_.has_room()) return Stall::kServer;
    if (requests_.bytes() == 0) return Stall::kInput;
    if (output_full()) return Stall::kOutput;
    if (channel_.output.size() >= turn_end_bytes) return Stall::kTurn;

    requests_.set_limits({config_.proto_max_bulk_len, identity_.authenticated});
    Request* request = requests_.peek();
    if (request == nullptr) {
      if (const auto stall = await_request()) return *stall;
    } else if (const Dispatch outcome = dispatch(*request); outcome != Dispatch::kWait) {
      requests_.pop();
      if (outcome == Dispatch::kClose) enter(State::kClosing);
    } else if (!run_.active()) {
      return Stall::kServer;
    }
  }
}

// What is in the input is not a whole request.
std::optional<Client::Stall> Client::await_request() {
  if (requests_.malformed()) {
    if (!pinning_.quiet()) return Stall::kServer;
    reply().error(requests_.parser().error());
    errors_.count(requests_.parser().error());
    enter(State::kClosing);
    return std::nullopt;
  }
  if (identity_.authenticated && replies_.empty() && !pinning_.active() &&
      guard_.allows_upload(requests_.parser().args())) {
    upload_ = uploader_.begin({channel_, requests_.parser(), identity_, *this});
  }
  return upload_ ? std::nullopt : std::optional(Stall::kInput);
}

std::optional<Client::Stall> Client::advance_upload() {
  assert(requests_.size() == 0 && replies_.empty());
  const Upload::Status status = state_ == State::kOpen ? upload_->advance() : Upload::Status::kLost;
  stats_.input_bytes += upload_->take_relayed_bytes();
  if (status == Upload::Status::kNeedsInput) return Stall::kInput;
  if (status == Upload::Status::kNeedsServer) return Stall::kServer;
  upload_.reset();
  if (status == Upload::Status::kMalformed) reply().error(requests_.parser().error());
  if (status != Upload::Status::kDone) enter(State::kClosing);
  return std::nullopt;
}

Dispatch Client::dispatch(Request& request) {
  identity_.last_command = request.command;
  if (request.command == nullptr && connection::is_http(request.args)) {
    log::warning("closing {}: it sent an HTTP request", identity_.address);
    enter(State::kKilled);
    return Dispatch::kTaken;
  }
  if (guard_.active() && !pinning_.mid_request() && !local_commands_.mid_request() &&
      !replica_wait_.mid_request()) {
    if (const std::optional<Dispatch> outcome = guard_.admit(request)) return *outcome;
  }
  if (request.runnable && identity_.authenticated) {
    if (router_.holds(request)) return Dispatch::kWait;
    if (request.command->routing.has(commands::kSendsScript | commands::kListens |
                                     commands::kChangesUsers) &&
        prepare(request) == Dispatch::kWait) {
      return Dispatch::kWait;
    }
  }
  if (!pinning_.active()) return route(request);

  const Pinning::Verdict verdict = pinning_.offer(request);
  if (verdict == Pinning::Verdict::kTaken) return Dispatch::kTaken;
  if (verdict == Pinning::Verdict::kWait) return Dispatch::kWait;
  if (verdict == Pinning::Verdict::kClose) return Dispatch::kClose;
  replies_.set_muted(verdict == Pinning::Verdict::kForProxyMuted);
  const Dispatch outcome = route(request);
  replies_.set_muted(false);
  // Looking ahead may have moved the request.
  if (outcome != Dispatch::kWait) pinning_.on_taken(*requests_.peek(), verdict);
  return outcome;
}

Dispatch Client::prepare(Request& request) {
  if (request.command->routing.has(commands::kChangesUsers)) guard_.await_change();
  if (request.prepared) return Dispatch::kTaken;
  Dispatch outcome = Dispatch::kTaken;
  if (request.is("client|tracking")) {
    outcome = local_commands_.prepare_redirect(request);
  } else if (request.command->routing.has(commands::kSendsScript) && router_.shards().several()) {
    outcome = forwarder_.share_script(request);
  }
  request.prepared = outcome == Dispatch::kTaken;
  return outcome;
}

Dispatch Client::route(const Request& request) {
  if (!request.runnable)
    return request.denied() ? forwarder_.deny(request) : reject(request, refusal_of(request));
  if (!identity_.authenticated && !request.command->has(commands::kNoAuth)) {
    return reject(request, connection::kNoAuthError);
  }
  const commands::Routing& routing = request.command->routing;
  switch (routing.route) {
    case commands::Route::kRead:
      return read(request);
    case commands::Route::kPinned:
      if (counts_replicas(request, router_.shards()))
        return replica_wait_.run(request, identity_.active_ns);
      if (routing.has(commands::kMayWait) && !may_block(request)) break;
      return request.is("multi") && !pinning_.active() ? begin_transaction()
                                                       : pinning_.begin(request);
    case commands::Route::kScan:
      return forwarder_.scan(request);
    case commands::Route::kLocal:
      return local_commands_.run(request, std::nullopt);
    case commands::Route::kAllShards:
      if (router_.shards().size() == 1 && !router_.shards().in_cluster()) break;
      return forwarder_.broadcast(request, merger_for(routing.merge, request.args));
    case commands::Route::kByKey:
      if (routing.has(commands::kRunsScript) && router_.any_paused())
        return run_script_in_pause(request);
      if (routing.has(commands::kDownloads)) return download(request);
      break;
  }
  return forward(request, Fallback::kCommand);
}

Dispatch Client::forward(const Request& request, Fallback reason) {
  const Dispatch outcome = forwarder_.forward(request);
  if (outcome == Dispatch::kTaken) stats_.reads.count_forwarded(request, reason);
  return outcome;
}

// The server will hold it if it may write, which must not hold up other clients.
Dispatch Client::run_script_in_pause(const Request& request) {
  if (!pinning_.active()) return pinning_.begin(request);
  router_.hold();
  return Dispatch::kWait;
}

Dispatch Client::read(const Request& request) {
  Fallback reason =
      pinning_.allows_reads() ? run_.obstacle(request, identity_.active_ns) : Fallback::kOrder;
  if (reason == Fallback::kNone) {
    if (replies_.empty() || !protocol::enforced(protocol::Safeguard::kReadsAwaitEarlierCommands)) {
      return start_run();
    }
    // Waiting a round trip pays for a run of reads, but not for one between two other commands.
    const Request* next = keys_of(request).size() == 1 ? requests_.peek(1) : nullptr;
    if (next == nullptr || next->is_read() || next->is("multi")) return Dispatch::kWait;
    reason = Fallback::kOrder;
  }
  // Looking ahead may have moved the request.
  return forward(*requests_.peek(), reason);
}

Dispatch Client::download(const Request& request) {
  if (request.is("replconf")) {
    snapshot_wish_.take(request.args, reply());
    return Dispatch::kTaken;
  }
  // A server says why a replica gets none.
  if (!snapshot_wish_.snapshot_only) return forward(request, Fallback::kCommand);
  if (!replies_.empty()) return Dispatch::kWait;
  download_ = std::make_unique<Download>(router_, identity_, snapshot_wish_.part, channel_.output,
                                         static_cast<Waiter&>(*this));
  return Dispatch::kClose;
}

Dispatch Client::begin_transaction() {
  if (!replies_.empty()) return Dispatch::kWait;
  const ReadRun::Transaction transaction = run_.judge_transaction(identity_.active_ns);
  if (transaction == ReadRun::Transaction::kOfReads) return start_run();
  const bool cut_off = transaction == ReadRun::Transaction::kIncomplete &&
                       !channel_.input_ended() &&
                       (!channel_.input.empty() || requests_.bytes() >= kLongTransactionBytes);
  if (transaction_wait_ends_ns_ == 0) {
    transaction_wait_ends_ns_ = identity_.active_ns + kMaxTransactionWaitNs;
  }
  const int64_t wait_ns = transaction_wait_ends_ns_ - identity_.active_ns;
  if (!cut_off || wait_ns <= 0) return pinning_.begin(*requests_.peek());
  wake(wait_ns);
  return Dispatch::kWait;
}

// A run takes its requests off the queue itself, when it is done, so starting one is kWait.
Dispatch Client::start_run() {
  const uint64_t limit_bytes = config_.normal_output.hard_bytes;
  run_.start(identity_.db, limit_bytes != 0 ? limit_bytes : SIZE_MAX, identity_.active_ns);
  return Dispatch::kWait;
}

Dispatch Client::reject(const Request& request, std::string_view error) {
  std::string abort;
  if (request.command != nullptr && request.command->name == "exec") {
    if (error.starts_with("ERR ")) error.remove_prefix(4);
    error = abort = fmt::format("EXECABORT Transaction discarded because of: {}", error);
  }
  reply().error(error);
  errors_.count_refusal(request, error);
  // A stranger may not write to the log.
  if (identity_.authenticated) errors_.log_refusal(request, error);
  return Dispatch::kTaken;
}

void Client::flush() {
  if (state_ == State::kKilled) return;
  const size_t queued_bytes = channel_.output.size();
  if (channel_.flush() == net::Channel::Flush::kBroken) enter(State::kKilled);
  stats_.output_bytes += queued_bytes - channel_.output.size();
}

// Only a client that has nothing left to do but send a little.
bool Client::joins_burst(Stall stall) {
  return stall == Stall::kInput && state_ == State::kOpen && !upload_ && !channel_.output.empty() &&
         channel_.output.size() < resp::Output::kLendBytes &&
         burst_.takes(*this, identity_.active_ns);
}

void Client::send_replies() {
  if (!in_burst_) return;
  flush();
  report_memory(input_bytes() + output_bytes());
  if (state_ != State::kOpen) wake(0);
}

void Client::read_requests() {
  if (std::exchange(in_burst_, false)) channel_.receive(requests_.parser().frame_bytes());
}

// Whether the replies so far should wait briefly for the rest of their pipeline, to share a write.
bool Client::delays_output(Stall stall) {
  if (pinning_.holds_output() && state_ == State::kOpen && !output_full()) return true;
  const bool more_soon = (stall == Stall::kServer || !replies_.empty()) && state_ == State::kOpen &&
                         !pinning_.active();
  const bool any = !channel_.output.empty() && channel_.output.size() < resp::Output::kLendBytes;
  if (more_soon && any) {
    if (delayed_until_ns_ == 0) delayed_until_ns_ = identity_.active_ns + kMaxOutputDelayNs;
    if (identity_.active_ns < delayed_until_ns_) {
      wake(delayed_until_ns_ - identity_.active_ns);
      return true;
    }
  }
  delayed_until_ns_ = 0;
  return false;
}

bool Client::output_full() const { return channel_.output.size() >= kProxyPauseBytes; }

size_t Client::output_bytes() const {
  return channel_.output.size() + replies_.buffered_bytes() + forwarder_.buffered_bytes() +
         pinning_.buffered_bytes();
}

void Client::check_limits(size_t unsent_bytes) {
  if (state_ == State::kOpen && requests_.bytes() + pinning_.kept_bytes() >
                                    connection::input_limit(config_, identity_.authenticated)) {
    log::warning("closing {}: it passed client-query-buffer-limit", identity_.address);
    if (!run_.active() && pinning_.quiet()) reply().error(connection::kQueryBufferError);
    enter(State::kClosing);
    wake(0);
  }
  const bool subscribed = pinning_.active() && pinning_.modes().subscribed();
  const connection::OutputLimit& limit = subscribed ? config_.pubsub_output : config_.normal_output;
  if (output_watch_.exceeded(limit, unsent_bytes, identity_.active_ns)) {
    log::warning("closing {}: it passed client-output-buffer-limit", identity_.address);
    kill();
  }
}

void Client::report_memory(size_t bytes) {
  if (bytes != reported_bytes_)
    owner_.on_memory_changed(std::exchange(reported_bytes_, bytes), bytes);
}

void Client::close() {
  channel_.close();
  report_memory(0);
  const int64_t drain_left_ns = drain_until_ns_ - identity_.active_ns;
  if (drain_left_ns > 0 && (pinning_.hang_up() || !replies_.empty())) return wake(drain_left_ns);
  owner_.on_closed(identity_.id);
}

}  // namespace stele::proxy
