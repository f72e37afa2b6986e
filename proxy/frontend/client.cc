#include "proxy/frontend/client.h"

#include "common/base/log.h"
#include "common/connection/handshake.h"
#include "common/protocol/safeguards.h"
#include "proxy/frontend/read_run.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

// While this much is unsent, the client's further requests wait. They are still read, so a client
// that writes everything before it reads anything cannot deadlock.
constexpr size_t kProxyPauseBytes = size_t{16} << 20;
// A client that is ahead of the server is held back by TCP once this much is waiting.
constexpr size_t kReadAheadBytes = size_t{1} << 20;
// After replies of this size they are sent, and other clients get a turn.
constexpr size_t kTurnBytes = size_t{256} << 10;
constexpr int64_t kHoldNs = 5 * kMillisecond;
// A key that changes faster than it can be read one-sided is read over RESP.
constexpr int kMaxFruitlessRuns = 3;

}  // namespace

Client::Client(Worker& worker, std::unique_ptr<net::Stream> stream, uint64_t id)
    : worker_(worker), timer_(worker.loop().timer([this] { serve(); })) {
  identity_.id = id;
  identity_.address = stream->peer().text();
  identity_.local_address = stream->local().text();
  identity_.authenticated = worker.config().connections.requirepass.empty();
  identity_.created_ns = identity_.active_ns = worker.loop().now_ns();
  channel_.open(std::move(stream));
  channel_.receive();
}

void Client::serve() {
  const Ref<Client> alive(this);
  if (state_ == State::kClosed) {
    if (run_ != nullptr && run_->settled()) finish_run();
    return;
  }
  identity_.active_ns = worker_.loop().now_ns();
  collect_replies();
  const Stall stall = take_requests();
  dedication_.end_batch();
  if (stall == Stall::kInput) forwarder_.regain_patience();
  if (channel_.input_ended()) {
    dedication_.on_input_end(stall == Stall::kInput);
    if (stall == Stall::kInput && !dedication_.active()) state_ = std::max(state_, State::kClosing);
  }

  const size_t queued_bytes = channel_.output.size();
  if (state_ != State::kKilled && !holds_back(stall) &&
      channel_.flush() == net::Channel::Flush::kBroken)
    state_ = State::kKilled;
  worker_.stats().output_bytes += queued_bytes - channel_.output.size();
  check_limits();
  const bool owes_nothing =
      replies_.empty() && channel_.output.empty() && run_ == nullptr && !suspended_;
  if (state_ == State::kKilled || (state_ == State::kClosing && owes_nothing)) return close();

  if (state_ == State::kClosing && run_ == nullptr) {
    // The peer may still be writing, and may not read until it is done.
    channel_.input.consume(channel_.input.size());
    parser_.restart();
  }
  const bool was_full = queued_bytes >= kProxyPauseBytes;
  if (stall == Stall::kTurn || (was_full && !output_full())) wake();
  const bool reads_ahead = !upload_ && channel_.input.size() < kReadAheadBytes;
  if (stall == Stall::kInput || output_full() || reads_ahead) {
    channel_.receive(parser_.frame_bytes(), upload_ ? upload_->max_read_bytes() : SIZE_MAX);
  }
}

void Client::close_after_replies() {
  state_ = std::max(state_, State::kClosing);
  wake();
}

void Client::kill() {
  state_ = std::max(state_, State::kKilled);
  wake();
}

void Client::close_if_idle(int64_t now_ns) {
  if (dedication_.blocking() || dedication_.modes().subscribed() || !replies_.empty()) return;
  const auto idle_seconds = static_cast<uint64_t>((now_ns - identity_.active_ns) / kSecond);
  if (idle_seconds > worker_.config().connections.timeout_seconds) kill();
}

void Client::resume() {
  suspended_ = false;
  wake();
}

connection::ClientReport Client::report() const {
  return {identity_, dedication_.modes(), dedication_.blocking(), channel_.input.size(),
          channel_.output.size()};
}

resp::RequestLimits Client::request_limits() const {
  return {worker_.config().connections.proto_max_bulk_len, identity_.authenticated};
}

void Client::on_received(size_t bytes) {
  worker_.stats().input_bytes += bytes;
  serve();
}

void Client::on_input_end(std::string_view error) {
  if (!error.empty()) state_ = std::max(state_, State::kKilled);
  serve();
}

void Client::collect_replies() {
  if (!replies_.drain()) {
    replies_.clear();
    state_ = std::max(state_, State::kClosing);
  }
  if (!dedication_.active() || !replies_.empty() || state_ != State::kOpen) return;
  // A subscriber that falls behind is closed by its limit, as in Redis, rather than waited for.
  if (output_full() && !dedication_.modes().subscribed()) return;
  if (!dedication_.deliver(channel_.output)) state_ = State::kClosing;
}

Client::Stall Client::take_requests() {
  const size_t turn_end_bytes = channel_.output.size() + kTurnBytes;
  while (true) {
    if (run_ != nullptr && !run_->settled()) return Stall::kServer;
    if (run_ != nullptr) finish_run();
    if (const auto stall = upload_ ? advance_upload() : std::nullopt) return *stall;
    if (state_ != State::kOpen || suspended_ || !replies_.has_room()) return Stall::kServer;
    if (channel_.input.empty()) return Stall::kInput;
    if (output_full()) return Stall::kOutput;
    if (channel_.output.size() >= turn_end_bytes) return Stall::kTurn;

    const auto status = parser_.parse(channel_.input.data(), request_limits());
    if (status == resp::RequestParser::Status::kIncomplete) {
      if (!begin_upload()) return Stall::kInput;
    } else if (status == resp::RequestParser::Status::kError) {
      // It is found again on each try, until the tunnel has passed on the earlier replies.
      parser_.restart();
      if (!dedication_.quiet()) return Stall::kServer;
      reply().error(parser_.error());
      state_ = State::kClosing;
    } else if (parser_.args().empty() || dispatch(parser_.args())) {
      channel_.input.consume(parser_.consumed());
    } else if (run_ == nullptr) {
      return Stall::kServer;
    }
  }
}

bool Client::begin_upload() {
  if (!identity_.authenticated || !replies_.empty() || dedication_.active()) return false;
  upload_ = Upload::begin(*this, channel_, parser_);
  return upload_ != nullptr;
}

std::optional<Client::Stall> Client::advance_upload() {
  const Upload::Status status = state_ == State::kOpen ? upload_->advance() : Upload::Status::kLost;
  if (status == Upload::Status::kNeedsInput) return Stall::kInput;
  if (status == Upload::Status::kNeedsServer) return Stall::kServer;
  upload_.reset();
  if (status == Upload::Status::kMalformed) reply().error(parser_.error());
  if (status != Upload::Status::kDone) state_ = std::max(state_, State::kClosing);
  return std::nullopt;
}

bool Client::dispatch(resp::Args args) {
  const auto [command, runnable] = commands::resolve(args);
  const Request request{args, command, runnable ? &route_of(*command) : nullptr,
                        channel_.input.data().substr(0, parser_.consumed()),
                        channel_.input.block()};
  identity_.last_command = command;
  if (command == nullptr && connection::is_http(args)) {
    log::warning("closing {}: it sent an HTTP request", identity_.address);
    state_ = State::kKilled;
    return true;
  }
  if (!dedication_.active()) return route(request);

  const Pinning::Verdict verdict = dedication_.offer(request);
  if (verdict == Pinning::Verdict::kForProxy) return route(request);
  if (verdict != Pinning::Verdict::kForProxyMuted) return verdict == Pinning::Verdict::kTaken;
  replies_.mute(true);
  const bool taken = route(request);
  replies_.mute(false);
  if (taken) dedication_.use_up_skip();
  return taken;
}

bool Client::route(const Request& request) {
  if (request.route == nullptr) {
    reject(request, commands::resolution_error(request.args));
    return true;
  }
  if (!identity_.authenticated && !request.command->has(commands::kNoAuth)) {
    reject(request, connection::kNoAuthError);
    return true;
  }
  switch (request.route->kind) {
    case Route::Kind::kRead:
      return read(request);
    case Route::Kind::kForward:
      return forwarder_.forward(request);
    case Route::Kind::kDedicated:
      return dedication_.begin(request);
    case Route::Kind::kEveryShard:
      if (worker_.shards().size() == 1) return forwarder_.forward(request);
      return forwarder_.broadcast(request, request.route->merge, request.route->best_effort);
    case Route::Kind::kScan:
      return forwarder_.scan(request);
    case Route::Kind::kLocal:
      return request.route->answer(*this, request);
  }
  return true;
}

bool Client::read(const Request& request) {
  const size_t keys = request.args.size() - 1;
  Fallback reason = plain_reads_ > 0 ? plain_reason_
                                     : worker_.read_obstacle(worker_.slots().owner(request.args[1]),
                                                             identity_.active_ns);
  if (dedication_.active() || keys > protocol::kMaxFetchKeys) reason = Fallback::kOrder;
  if (reason == Fallback::kNone) {
    const std::string_view rest = channel_.input.data().substr(request.bytes.size());
    ReadRun& run = worker_.spare_run();
    if (replies_.empty() || !protocol::enforced(protocol::Safeguard::kReadsAwaitEarlierCommands)) {
      run_ = &worker_.take_spare_run();
      run.start(*this, request, rest, identity_.active_ns);
      return false;
    }
    // Waiting a round trip pays for a run of reads, but not for one between two other commands.
    if (keys > 1 || !run.begins_with_other(rest, request_limits())) return false;
    reason = Fallback::kOrder;
  }
  if (!forwarder_.forward(request)) return false;
  worker_.stats().count_fallbacks(reason, keys);
  if (plain_reads_ > 0) --plain_reads_;
  return true;
}

void Client::finish_run() {
  const ReadRun::Outcome outcome = run_->answer(reply());
  worker_.return_run(*std::exchange(run_, nullptr));
  if (state_ == State::kClosed) return;
  channel_.input.consume(outcome.consumed_bytes);
  fruitless_runs_ = outcome.consumed_bytes > 0 ? 0 : fruitless_runs_ + 1;
  plain_reason_ = outcome.refusal;
  plain_reads_ = outcome.plain_requests;
  if (fruitless_runs_ >= kMaxFruitlessRuns) plain_reads_ = std::max<size_t>(plain_reads_, 1);
  if (plain_reads_ > 0) fruitless_runs_ = 0;
  // The lease is judged by this time, which must not stay behind the one that refused a read.
  if (outcome.refusal != Fallback::kNone) identity_.active_ns = worker_.loop().now_ns();
}

void Client::reject(const Request& request, std::string_view error) {
  if (request.command == nullptr || request.command->name != "exec") return reply().error(error);
  if (error.starts_with("ERR ")) error.remove_prefix(4);
  reply().error(fmt::format("EXECABORT Transaction discarded because of: {}", error));
}

// Whether the replies so far should wait briefly for the rest of their pipeline, to share a write.
bool Client::holds_back(Stall stall) {
  const bool more_soon = (stall == Stall::kServer || !replies_.empty()) && state_ == State::kOpen &&
                         !dedication_.active();
  const bool any = !channel_.output.empty() && channel_.output.size() < resp::Output::kLendBytes;
  if (more_soon && any && held_until_ns_ == 0) held_until_ns_ = identity_.active_ns + kHoldNs;
  if (more_soon && any && identity_.active_ns < held_until_ns_) {
    wake(held_until_ns_ - identity_.active_ns);
    return true;
  }
  held_until_ns_ = 0;
  return false;
}

bool Client::output_full() const { return channel_.output.size() >= kProxyPauseBytes; }

void Client::check_limits() {
  const connection::Config& connections = worker_.config().connections;
  if (state_ == State::kOpen &&
      channel_.input.size() > connection::input_limit(connections, identity_.authenticated)) {
    log::warning("closing {}: it passed client-query-buffer-limit", identity_.address);
    if (run_ == nullptr && dedication_.quiet()) reply().error(connection::kQueryBufferError);
    close_after_replies();
  }
  const bool subscribed = dedication_.active() && dedication_.modes().subscribed();
  const connection::OutputLimit& limit =
      subscribed ? connections.pubsub_output : connections.normal_output;
  if (output_watch_.exceeded(limit, channel_.output.size(), identity_.active_ns)) {
    log::warning("closing {}: it passed client-output-buffer-limit", identity_.address);
    state_ = State::kKilled;
  }
}

void Client::close() {
  state_ = State::kClosed;
  forwarder_.stop_waiting();
  replies_.clear();
  dedication_.close();
  upload_.reset();
  channel_.close();
  timer_->cancel();
  worker_.release(*this);
}

}  // namespace stele::proxy
