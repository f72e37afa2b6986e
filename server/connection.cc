#include "server/connection.h"

#include "common/base/log.h"
#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"
#include "rdma/stream/fabric_stream.h"

namespace stele::server {
namespace {

// While this much is unsent, the client's further requests wait. They are still read, so a client
// that writes everything before it reads anything cannot deadlock.
constexpr size_t kServerPauseBytes = size_t{64} << 20;
// A peer that reads has taken most replies by then.
constexpr int64_t kUnpinIntervalNs = 50 * kMillisecond;
constexpr size_t kUnpinStepBytes = size_t{512} << 10;

}  // namespace

Connection::Connection(net::Loop& loop, Engine& engine, Export& exported, Node* node, Owner& owner,
                       std::unique_ptr<net::Stream> stream)
    : loop_(loop),
      engine_(engine),
      export_(exported),
      node_(node),
      owner_(owner),
      resume_(loop.timer([this] { serve(); })) {
  identity.address = stream->peer().text();
  identity.local_address = stream->local().text();
  channel_.open(std::move(stream));
  engine_.connect(*this);
}

Connection::~Connection() {
  if (state_ != State::kReleased) engine_.disconnect(*this);
  channel_.close();
}

void Connection::close_if_idle(int64_t now_ns) {
  // A proxy applies its own timeout to the clients behind it.
  if (proxy_commands_ && (proxy_commands_->has_accepted_any() || stream_version_)) return;
  if (blocked || paused || deferred() || serving_ || subscribed() || monitoring) return;
  const auto idle_seconds = static_cast<uint64_t>((now_ns - identity.active_ns) / kSecond);
  if (idle_seconds > engine_.config().connections.timeout_seconds) close(Close::kNow);
}

// The engine's last reading of the clock is at most a tick old, which is near enough.
void Connection::note_transfer() {
  identity.active_ns = std::max(identity.active_ns, engine_.now_ns());
}

void Connection::wake() {
  shard.sent_unasked |= output().size() > shard.judged_bytes;
  check_limits();
  resume_->start(0);
}

void Connection::close(Close when) {
  state_ = std::max(state_, when == Close::kNow ? State::kAborted : State::kClosing);
  resume_->start(0);
}

void Connection::on_received(size_t bytes) {
  engine_.traffic().input_bytes += bytes;
  note_transfer();
  staging_.on_received(bytes);
  serve();
}

void Connection::on_input_end(std::string_view error) {
  if (!error.empty()) close(Close::kNow);
  serve();
}

void Connection::serve() {
  // A long script polls the loop from inside this function.
  if (serving_ || state_ == State::kReleased) return;
  if (std::exchange(awaits_commit, false) && engine_.in_script() &&
      protocol::enforced(protocol::Safeguard::kEffectsAwaitCommit)) {
    awaits_commit = true;
    return engine_.gate().wake_later(*this);
  }
  serving_ = true;
  const bool starved = run_requests() == Stall::kInput;
  serving_ = false;
  owner_.after_commands();
  if (awaits_proxies && state_ != State::kAborted) return;
  if (channel_.input_ended() && (starved || blocked || paused))
    state_ = std::max(state_, State::kClosing);

  const size_t stuck_bytes = flush();
  check_limits();
  if (stuck_bytes > 0 && !unpin_timer_) {
    unpin_timer_ = loop_.timer([this] { unpin_slabs(); });
    unpin_timer_->start(kUnpinIntervalNs);
  }

  report_memory(memory_bytes());

  if (state_ == State::kOpen) return receive();
  if (state_ == State::kClosing && !output().empty()) {
    // The peer may still be writing, and may not read until it is done.
    channel_.input.consume(channel_.input.size());
    if (!staging_.active()) channel_.receive();
    return;
  }
  state_ = State::kReleased;
  engine_.disconnect(*this);
  proxy_commands_.reset();
  channel_.close();
  report_memory(0);
  owner_.release(*this);
}

// Returns how many bytes the peer has not taken, of those that may be sent.
size_t Connection::flush() {
  if (state_ == State::kAborted) return 0;
  const size_t queued_bytes = output().size();
  const size_t held_bytes = node_ != nullptr ? engine_.shard_gate()->hold_replies(*this) : 0;
  if (channel_.flush_all_but(held_bytes) == net::Channel::Flush::kBroken) state_ = State::kAborted;
  shard.judged_bytes = output().size();
  engine_.traffic().output_bytes += queued_bytes - output().size();
  if (output().size() < queued_bytes) note_transfer();
  return output().size() - held_bytes;
}

Connection::Stall Connection::run_requests() {
  while (staging_.active()) {
    if (!staging_.take_lent_input()) return Stall::kInput;
  }
  engine_.begin_batch();
  resp::Input& input = channel_.input;
  while (state_ == State::kOpen && !shard.redirected && !blocked && !awaits_proxies &&
         !awaits_snapshot && output().size() < kServerPauseBytes) {
    if (!deferred_ && !parse_request()) return Stall::kInput;
    deferred_ = run(parser_.args()) == Engine::Execution::kDeferred;
    if (deferred_) break;
    paused_request_ = {};
    input.consume(parser_.consumed());
    if (next_ != Next::kRequest) [[unlikely]]
      hand_over();
  }
  if (!shard.redirected) return Stall::kOther;
  // Closing now could reset the connection before the proxy has read why.
  deferred_ = false;
  staged_value.reset();
  input.consume(input.size());
  return Stall::kInput;
}

// Returns whether the parser has a whole one.
bool Connection::parse_request() {
  using Status = resp::RequestParser::Status;
  // One client's oversized request must not close a connection that others share.
  const uint64_t bulk_bytes =
      multiplexed ? protocol::kMaxValueBytes : engine_.config().connections.proto_max_bulk_len;
  do {
    if (staging_.active()) continue;
    const Status status =
        parser_.parse(channel_.input.data(), {bulk_bytes, identity.authenticated});
    if (status == Status::kComplete) {
      staging_.note_request();
      return true;
    }
    if (status == Status::kError) {
      fail(parser_.error());
      return false;
    }
    staging_.begin_if_due();
  } while (staging_.take_lent_input());
  return false;
}

Engine::Execution Connection::run(resp::Args args) {
  if (args.empty()) return Engine::Execution::kDone;
  if (!resp::is_word(args[0], "stele")) return engine_.execute(*this, args);
  const bool asks_for_stream = args.size() > 2 && resp::is_word(args[1], "stream");
  if (node_ != nullptr &&
      (asks_for_stream ? args.size() == 4
                       : args.size() == 3 && (resp::is_word(args[1], "peer") ||
                                              resp::is_word(args[1], "status")))) {
    run_with_secret(args);
    return Engine::Execution::kDone;
  }
  if (!proxy_commands_) proxy_commands_ = std::make_unique<ProxyCommands>(engine_, export_, *this);
  if (!asks_for_stream || !proxy_commands_->refusal().empty())
    return proxy_commands_->execute(args);
  ask_for_stream(args[2]);
  return Engine::Execution::kDone;
}

// The cluster's secret stands in for a login, since its users are among the things that it copies.
void Connection::run_with_secret(resp::Args args) {
  if (!node_->is_secret(args.back()))
    return fail("WRONGPASS this server knows no cluster with that secret");
  if (resp::is_word(args[1], "status")) return writer().bulk(node_->report().status());
  if (resp::is_word(args[1], "stream")) return ask_for_stream(args[2]);
  if (!channel_.idle()) return fail("ERR STELE PEER must be a connection's first request");
  next_ = Next::kPeer;
}

void Connection::ask_for_stream(std::string_view version) {
  if (stream_version_) return fail("ERR a connection may send STELE STREAM only once");
  stream_version_ = resp::parse_integer(version).value_or(0);
  next_ = Next::kStream;
}

void Connection::hand_over() {
  if (std::exchange(next_, Next::kRequest) == Next::kPeer) {
    node_->accept(channel_);
    state_ = State::kAborted;
    return;
  }
  // The reply to a login goes first.
  flush();
  rdma::stream::accept(export_.streams(), channel_, *stream_version_);
}

void Connection::receive() {
  if (shard.redirected && !staging_.active()) return channel_.receive();
  if (!deferred_) return staging_.receive();
  // A pause may be long, and a client that leaves meanwhile must be dropped with its command.
  if (!paused || multiplexed) return;
  if (!paused_request_) paused_request_ = Ref<Block>(channel_.input.block());
  channel_.receive();
}

void Connection::check_limits() {
  const connection::Config& connections = engine_.config().connections;
  if (state_ >= State::kAborted || multiplexed) return;
  // A staged value was held to the limit when it began.
  if (state_ == State::kOpen &&
      channel_.input.size() > connection::input_limit(connections, identity.authenticated)) {
    log::warning("closing {}: it passed client-query-buffer-limit", identity.address);
    fail(connection::kQueryBufferError);
  }
  if (output().empty()) {
    output_watch_ = {};
    return;
  }
  const connection::OutputLimit& limit =
      modes().subscribed() ? connections.pubsub_output : connections.normal_output;
  if (output_watch_.exceeded(limit, output().size(), loop_.now_ns())) {
    log::warning("closing {}: it passed client-output-buffer-limit", identity.address);
    close(Close::kNow);
  }
}

// Long values are sent from the arena, and a peer that does not read must not keep their slabs
// from being reused. So what is unsent moves to the heap once its slab holds nothing live.
void Connection::unpin_slabs() {
  if (output().empty()) return unpin_timer_.reset();
  Arena& arena = engine_.store().records().arena();
  const auto in_dead_slab = [&arena](std::string_view bytes) {
    return arena.contains(bytes.data()) && arena.slab_of(bytes.data()).live_bytes == 0;
  };
  const size_t copied =
      arena.waiting_slabs() > 0 ? output().copy_lent(in_dead_slab, kUnpinStepBytes) : 0;
  unpin_timer_->start(copied >= kUnpinStepBytes ? 0 : kUnpinIntervalNs);
}

void Connection::report_memory(size_t bytes) {
  if (bytes != reported_bytes_)
    owner_.on_memory_changed(std::exchange(reported_bytes_, bytes), bytes);
}

void Connection::fail(std::string_view error) {
  writer().error(error);
  close(Close::kAfterReplies);
}

}  // namespace stele::server
