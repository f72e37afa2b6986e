#include "proxy/tunnel/pinning.h"

#include <cassert>
#include <tuple>

#include "common/commands/table.h"
#include "proxy/forward/denials.h"
#include "proxy/tunnel/rules.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxDeferredBytes = size_t{1} << 20;
constexpr size_t kMaxUnsentBytes = size_t{1} << 20;
constexpr size_t kMaxUnansweredBytes = size_t{8} << 20;

Pinning::Verdict to_verdict(Dispatch outcome) {
  if (outcome == Dispatch::kWait) return Pinning::Verdict::kWait;
  return outcome == Dispatch::kClose ? Pinning::Verdict::kClose : Pinning::Verdict::kTaken;
}

}  // namespace

Dispatch Pinning::begin(const Request& request) {
  assert(!active());
  if (!replies_.empty()) return Dispatch::kWait;
  listening_.start_afresh();
  listener_.reset();
  if (request.command->routing.has(commands::kListens)) note_listener();
  return start(request, router_.place(request));
}

Dispatch Pinning::start(const Request& request, const Placement& placement) {
  if (!log_ && router_.shards().in_cluster()) log_ = std::make_unique<ReplayLog>();
  if (sharded() && request.is("multi")) {
    defer(request);
    deferred_home_ = {};
    reply().ok();
    return Dispatch::kTaken;
  }
  if (is_mirrored(request)) {
    const Destination main = router_.reach(placement);
    if (main.status == Destination::Status::kWait) return Dispatch::kWait;
    const std::string_view error =
        main.shard == nullptr ? main.error : mirroring_error(request, router_.shards());
    if (!error.empty()) {
      replies_.refuse(request, error);
      return listening_.mirroring() ? Dispatch::kClose : Dispatch::kTaken;
    }
    if (!listening_.mirror(request, *main.shard)) return Dispatch::kWait;
  }
  const Destination::Status status = open(request, placement);
  if (status == Destination::Status::kWait) return Dispatch::kWait;
  if (status == Destination::Status::kReady) {
    pass(request);
    return Dispatch::kTaken;
  }
  // Commands pipelined behind it must not run unguarded if the server comes back.
  const bool guards = request.is("multi") || request.is("watch");
  return guards && placement.kind != Placement::Kind::kSeveralShards ? Dispatch::kClose
                                                                     : Dispatch::kTaken;
}

Pinning::Verdict Pinning::offer(const Request& request) {
  using commands::Route;
  assert(active());
  if (postponed_.executing()) return finish_exec();
  if (!replies_.empty() || resetting_ || listening_.confirming()) return Verdict::kWait;
  // While the shards catch up, a read could overtake them, and a command that blocks delay them.
  if (listening_.holds_output()) return Verdict::kWait;
  if (request.runnable && request.command->routing.has(commands::kListens)) note_listener();
  if (!tunnel_ && deferred_count_ > 0) return offer_deferred(request);
  if (carries_mute_) return offer_with_mute(request);
  if (!tunnel_) return listening_.active() ? offer_parked(request) : offer_with_lost_watch(request);
  if (!tunnel_->has_room(kMaxUnsentBytes)) return Verdict::kWait;
  if (router_.shards().in_cluster() && !follow_map(request)) return Verdict::kWait;
  if (watch_lost() && request.is("exec")) {
    if (!tunnel_->settled()) return Verdict::kWait;
    if (tunnel_->modes().queued >= 0 && must_fail(request)) return fail_exec();
  }
  if (request.is("exec") && !postponed_.empty()) return begin_exec(request);
  if (request.denied()) return pass(request);
  if (!request.runnable) {
    const std::string error = refusal_of(request);
    // The server would run a session command, or what only a cluster refuses.
    if (resp::is_word(request.args[0], "stele") || commands::resolve(request.args).runnable)
      return refuse(request, error);
    errors_.log_refusal(request, error);
    return pass(request);
  }
  if (!tunnel_->shard_is_stele()) return pass(request);

  // The next transaction may be for another server, so the last must first let go of the tunnel.
  if (sharded() && request.is("multi")) {
    if (!tunnel_->settled()) return Verdict::kWait;
    if (can_carry_mute()) return lift_mute();
  }
  // SKIP does nothing while replies are off, but they may have been turned on since.
  if (replies_off_ && sharded() && request.is("client|reply") &&
      resp::is_word(request.args[2], "skip")) {
    if (!tunnel_->settled()) return Verdict::kWait;
    replies_off_ = tunnel_->modes().muted;
  }
  if (sent_multi_ && changes_subscriptions(request)) {
    if (!tunnel_->settled()) return Verdict::kWait;
    if (tunnel_->modes().queued >= 0)
      postponed_.note_subscription(request, tunnel_->modes().queued);
  }
  // EXEC's array would lack elements, so nobody could tell where it ends.
  if (sent_multi_ && request.is("client|reply") && !resp::is_word(request.args[2], "on")) {
    if (!tunnel_->settled()) return Verdict::kWait;
    if (tunnel_->modes().queued >= 0)
      return refuse(request, "ERR Command not allowed inside a transaction");
  }
  if (is_mirrored(request) && tunnel_->shard().mirrors()) return offer_mirrored(request);
  const bool floats = sent_multi_ && suits_any_shard(request) && tunnel_->shard().mirrors();
  const Placement placement = floats ? Placement{} : router_.place(request);
  const Route route = request.command->routing.route;
  const bool counts = !sent_multi_ && counts_replicas(request, router_.shards());
  const bool elsewhere =
      counts || needs_several(request, placement, router_.shards()) ||
      (placement.kind == Placement::Kind::kOneShard && placement.shard != tunnel_->shard().index());
  const bool is_barrier = request.is("ping") && listening_.active() && !sent_multi_;
  if (!elsewhere && !is_barrier && route != Route::kLocal) return pass(request);

  // What to do depends on the state that the earlier commands leave.
  if (!tunnel_->settled()) return Verdict::kWait;
  const connection::Modes& state = tunnel_->modes();
  if (state.queued >= 0 && request.command->has(commands::kNoMulti)) return pass(request);
  if (request.is("quit")) return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
  if (request.is("reset")) {
    if (listening_.hang_up()) return Verdict::kWait;
    // The reply is the server's. The tunnel loses its authentication, so it is not used again.
    resetting_ = true;
    pass(request);
    tunnel_->finish();
    return Verdict::kForProxyMuted;
  }
  if (state.listening() && state.queued < 0 && !listening_.catch_up(tunnel_.get(), request))
    return Verdict::kWait;
  if (is_barrier) return pass(request);
  if (is_restricted(request, state, identity_.protocol)) return pass_restricted(request, state);
  return elsewhere ? offer_elsewhere(request, placement) : offer_for_proxy(request);
}

// For a request that the tunnel's shard cannot run alone.
Pinning::Verdict Pinning::offer_elsewhere(const Request& request, const Placement& placement) {
  const connection::Modes& state = tunnel_->modes();
  if (state.queued >= 0) {
    if (const std::string_view error = harmless_error_in_transaction(request); !error.empty())
      return fail_harmlessly(request, error);
  } else if (!needs_tunnel(request) || counts_replicas(request, router_.shards())) {
    return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
  }
  if (placement.kind == Placement::Kind::kOneShard && can_carry_mute()) return lift_mute();
  if (!state.muted) return refuse(request, kCrossSlotError);
  // The client would not see the error, and would take for done what Redis would have done.
  errors_.count_refusal(request, kCrossSlotError);
  errors_.log_refusal(request, kCrossSlotError);
  return Verdict::kClose;
}

Pinning::Verdict Pinning::fail_harmlessly(const Request& request, std::string_view error) {
  errors_.count_failure(*request.command, error);
  if (!modes().muted) reply().error(error);
  return Verdict::kTaken;
}

bool Pinning::can_carry_mute() const {
  const connection::Modes& state = tunnel_->modes();
  return state.muted && state.queued < 0 && !state.watching && !watch_lost() &&
         !state.listening() && !listening_.active();
}

Pinning::Verdict Pinning::lift_mute() {
  resp::write_request(tunnel_->requests(identity_), {"CLIENT", "REPLY", "ON"});
  tunnel_->swallow(1);
  carries_mute_ = true;
  return Verdict::kWait;
}

Pinning::Verdict Pinning::offer_with_mute(const Request& request) {
  // A tunnel that has settled is still here only if the user has lost the right to CLIENT REPLY.
  if (tunnel_) return tunnel_->settled() ? Verdict::kClose : Verdict::kWait;
  if (request.is("multi")) {
    defer(request);
    deferred_home_ = {};
    carries_mute_ = replies_off_;  // SKIP is spent on it
    return Verdict::kTaken;
  }
  const Destination::Status status =
      open(request, request.runnable ? router_.place(request) : Placement{});
  if (status == Destination::Status::kReady) return offer(request);
  return status == Destination::Status::kWait ? Verdict::kWait : Verdict::kClose;
}

void Pinning::restore_mute() {
  replies_off_ &= carries_mute_;
  if (!std::exchange(carries_mute_, false)) return;
  resp::write_request(tunnel_->requests(identity_),
                      {"CLIENT", "REPLY", replies_off_ ? "OFF" : "SKIP"});
  if (log_ && !listener_) log_->note_muted(replies_off_);
}

// A command goes through the tunnel of its shard, so that its reply keeps its place among what that
// shard sends unasked.
Pinning::Verdict Pinning::offer_parked(const Request& request) {
  const Placement home{Placement::Kind::kOneShard, listening_.home()};
  if (request.is("quit") || request.is("reset"))
    return listening_.hang_up() ? Verdict::kWait : Verdict::kForProxy;
  // Clients send PING to be sure that they have heard all there is.
  if (sharded() && request.is("ping") && !listening_.catch_up(nullptr, request))
    return Verdict::kWait;
  if (!request.runnable || is_restricted(request, listening_.modes(), identity_.protocol)) {
    const Destination::Status status = open(request, home);
    if (status == Destination::Status::kReady)
      return request.runnable ? pass_restricted(request, listening_.modes()) : offer(request);
    return status == Destination::Status::kWait ? Verdict::kWait : Verdict::kTaken;
  }
  if (request.is_read() && request.fallback == Fallback::kNone && reads_unheard())
    return Verdict::kForProxy;

  Placement placement = router_.place(request);
  if (placement.kind == Placement::Kind::kAnywhere) placement = home;
  const commands::Route route = request.command->routing.route;
  const bool for_proxy =
      counts_replicas(request, router_.shards()) ||
      (!sets_protocol(request) && route != commands::Route::kPinned &&
       (route == commands::Route::kLocal || needs_several(request, placement, router_.shards())));
  if (!for_proxy) return to_verdict(start(request, placement));
  return listening_.catch_up(nullptr, request) ? Verdict::kForProxy : Verdict::kWait;
}

// It has no other state.
Pinning::Verdict Pinning::offer_with_lost_watch(const Request& request) {
  if (request.is("unwatch") || request.is("reset")) log_->end_transaction();
  const bool pins = request.runnable &&
                    request.command->routing.route == commands::Route::kPinned &&
                    !counts_replicas(request, router_.shards());
  return pins ? to_verdict(start(request, router_.place(request))) : Verdict::kForProxy;
}

Pinning::Verdict Pinning::offer_mirrored(const Request& request) {
  if (!tunnel_->settled()) return Verdict::kWait;
  const connection::Modes& state = tunnel_->modes();
  if (is_restricted(request, state, identity_.protocol)) return pass(request);
  if (const std::string_view error = mirroring_error(request, router_.shards()); !error.empty())
    return refuse(request, error);
  if (state.queued < 0)
    return listening_.mirror(request, tunnel_->shard()) ? pass(request) : Verdict::kWait;
  if (state.muted || !postponed_.has_room())
    return refuse(request, "ERR the proxy cannot queue this command for several servers");
  postponed_.add(request, state.queued, Postponed::Where::kAlsoAtServer);
  return pass(request);
}

bool Pinning::is_mirrored(const Request& request) const {
  if (!sharded()) return false;
  const bool listens = listening_.active() && (!tunnel_ || !sent_multi_);
  return request.command->routing.has(commands::kListens) || (listens && sets_protocol(request));
}

bool Pinning::reads_unheard() const {
  return !tunnel_ && deferred_count_ == 0 && allows_one_sided_reads(listening_.modes());
}

bool Pinning::needs_server(const Request& request) const { return runner_.needs_server(request); }

Dispatch Pinning::run(const Request& request, std::optional<std::string_view> server_reply) {
  if (!request.command->routing.has(commands::kListens)) return runner_.run(request, server_reply);
  assert(server_reply);
  // These two fail in any transaction, and the rest fail alike at every shard.
  if (!request.is("monitor") && !request.is("ssubscribe"))
    listening_.mirror_late(request, *exec_shard_);
  replies_.local().append(*server_reply);
  return Dispatch::kTaken;
}

Pinning::Verdict Pinning::offer_for_proxy(const Request& request) {
  const connection::Modes& state = tunnel_->modes();
  if (state.queued < 0 && !state.muted) return Verdict::kForProxy;
  // SYNC brings back what the server makes of the client's identity.
  if (!is_about_proxy(request)) return pass(request);
  if (state.queued < 0) return Verdict::kForProxyMuted;
  // With no reply to EXEC, the proxy would not learn whether the transaction ran.
  if (state.muted)
    return refuse(request, "ERR the proxy cannot queue this command while replies are off");
  if (!postponed_.has_room())
    return refuse(request, "ERR too many commands about the proxy in one transaction");
  return postpone(request, state.queued);
}

Pinning::Verdict Pinning::postpone(const Request& request, size_t position) {
  if (!sharded() && runner_.needs_server(request)) {
    postponed_.add(request, position, Postponed::Where::kAlsoAtServer);
    return pass(request);
  }
  postponed_.add(request, position, Postponed::Where::kProxyOnly);
  reply().status("QUEUED");
  return Verdict::kTaken;
}

// The request stays with the client until all of its reply has been queued.
Pinning::Verdict Pinning::begin_exec(const Request& request) {
  if (!tunnel_->settled()) return Verdict::kWait;
  postponed_.begin_exec();
  exec_shard_ = &tunnel_->shard();
  sent_multi_ = false;
  request.write_to(tunnel_->requests(identity_));
  note_sent(request, ReplayLog::Sent::kStillPending);
  return Verdict::kWait;
}

Pinning::Verdict Pinning::finish_exec() {
  if (postponed_.exec_reply() != nullptr && tunnel_ && !tunnel_->settled()) return Verdict::kWait;
  const Dispatch outcome = postponed_.finish();
  if (outcome == Dispatch::kWait) return Verdict::kWait;
  // Messages for a subscriber have been left in the tunnel meanwhile.
  if (active()) waiter_.wake(0);
  return to_verdict(outcome);
}

Pinning::Delivery Pinning::deliver(resp::Output& output) {
  assert(replies_.empty());
  if (listener_ && listener_->successions != router_.shards().map().successions())
    return Delivery::kStateLost;
  resp::Output* sink = postponed_.executing() ? postponed_.exec_reply() : &output;
  if (sink == nullptr) return Delivery::kOk;
  listening_.resume(tunnel_.get());
  if (tunnel_) {
    if (log_) log_->set_time(identity_.active_ns);
    tunnel_->deliver(*sink, identity_);
    if (listening_.confirming() && tunnel_->settled()) {
      if (!listening_.confirm(tunnel_->modes())) return Delivery::kStateLost;
      listening_.resume(nullptr);
    }
    release_if_done();
  }
  if (tunnel_ && tunnel_->lost()) {
    if (const Delivery outcome = outlive_tunnel(); outcome != Delivery::kOk) return outcome;
  }
  const bool mid_reply = postponed_.executing() || (tunnel_ && !tunnel_->between_replies());
  if (!mid_reply && !listening_.deliver(output, tunnel_.get())) return Delivery::kStateLost;
  if (!active()) on_inactive();
  return Delivery::kOk;
}

Pinning::Delivery Pinning::outlive_tunnel() {
  using Fate = Tunnel::Fate;
  const Fate fate = tunnel_->fate();
  tunnel_.reset();
  if (std::exchange(resetting_, false)) {
    if (log_ && !listener_ && log_->awaits_reply()) return Delivery::kStateLost;
    log_.reset();
    return Delivery::kOk;
  }
  if (!log_ || listener_ || fate == Fate::kCutOff) return Delivery::kStateLost;
  auto requests = log_->rewind(/*may_have_run=*/fate == Fate::kUnknown);
  if (!requests || !router_.bear_setback(fate != Fate::kRedirected)) return Delivery::kStateLost;
  rewound_ = std::move(*requests);
  sent_multi_ = carries_mute_ = false;
  deferred_count_ = log_->transaction().size();
  deferred_home_ = {};
  replaying_ = deferred_count_ > 0;
  if (replaying_) postponed_.rewind(deferred_count_ - 1);
  return Delivery::kRewound;
}

bool Pinning::follow_map(const Request& request) {
  if (tunnel_->lost() || (log_ && !listener_ && log_->unanswered_bytes() > kMaxUnansweredBytes))
    return false;
  const Shards& shards = router_.shards();
  if (map_changes_ != shards.map().changes()) {
    // An earlier command for the same key may be on its way back.
    if (!tunnel_->settled() && protocol::enforced(protocol::Safeguard::kMapChangeAwaitsReplies))
      return false;
    const bool stays = log_ && !listener_ ? may_stay(*log_, tunnel_->shard().index(), shards)
                                          : !tunnel_->modes().bound();
    if (!stays || tunnel_->superseded()) {
      tunnel_->close();
      return false;
    }
    map_changes_ = shards.map().changes();
  }
  if (request.is("quit")) return true;
  const Destination::Status status = router_.reach(tunnel_->shard()).status;
  if (status == Destination::Status::kFailed && tunnel_->settled()) tunnel_->close();
  return status == Destination::Status::kReady;
}

// As in Redis, a doomed transaction says so rather than that its WATCH was broken.
bool Pinning::must_fail(const Request& exec) const {
  return watch_lost() && exec.is("exec") && (listener_ || !log_->doomed());
}

// The server drops what it has queued when the tunnel closes. The user may not be allowed DISCARD.
Pinning::Verdict Pinning::fail_exec() {
  if (listener_ || (tunnel_ && tunnel_->modes().muted)) return Verdict::kClose;
  tunnel_.reset();
  sent_multi_ = false;
  drop_deferred();
  log_.reset();
  reply().null_array();
  return Verdict::kTaken;
}

void Pinning::note_listener() {
  if (listener_ || !router_.shards().in_cluster()) return;
  listener_.emplace(router_.shards(), waiter_);
  if (tunnel_) tunnel_->set_log(nullptr);
}

void Pinning::note_sent(const Request& request, ReplayLog::Sent how) {
  if (!log_ || listener_) return;
  log_->set_time(identity_.active_ns);
  if (log_->note_sent(request, how) && !resetting_) tunnel_->end_batch(identity_);
}

void Pinning::on_inactive() {
  monitor_.reset();
  listener_.reset();
}

bool Pinning::receive() {
  if (resetting_) return false;
  if (!active()) listener_.reset();
  note_listener();
  return listening_.receive(tunnel_.get());
}

void Pinning::on_taken(const Request& request, Verdict verdict) {
  if (resetting_) return;
  // CLIENT REPLY SKIP counts commands at the server, so it is shown one.
  if (verdict == Verdict::kForProxyMuted) {
    send_refusal("ERR skipped");
    if (log_) log_->note_skipped();
  }
  if (!active()) return on_inactive();
  listening_.on_taken(tunnel_.get(), request);
}

void Pinning::end_batch() {
  if (tunnel_) tunnel_->end_batch(identity_);
  if (listening_.active()) listening_.end_batch();
}

void Pinning::on_input_end(bool all_sent) {
  if (all_sent && !tunnel_) {
    drop_deferred();
    log_.reset();
  }
  if (tunnel_ && (all_sent || blocking())) tunnel_->finish();
  if (all_sent) listening_.hang_up();
}

bool Pinning::hang_up() {
  resp::Output dropped;
  if (listening_.hang_up()) std::ignore = listening_.deliver(dropped, nullptr);
  if (!tunnel_ || tunnel_->lost()) return listening_.active();
  tunnel_->finish();
  tunnel_->deliver(dropped, identity_);
  return true;
}

void Pinning::drop_deferred() {
  deferred_.clear();
  deferred_count_ = 0;
  replaying_ = carries_mute_ = false;
  postponed_.clear();
  if (log_) log_->end_transaction();
}

void Pinning::defer(const Request& request) {
  if (request.denied()) {
    write_denial(deferred_, request, {.identity = identity_, .modes = modes()});
  } else {
    request.write_to(deferred_);
  }
  ++deferred_count_;
  if (log_) log_->note_deferred(request);
}

connection::Modes Pinning::modes() const {
  connection::Modes modes = listening_.active() ? listening_.modes() : connection::Modes{};
  modes.queued = static_cast<int64_t>(deferred_count_) - 1;
  modes.watching = watch_lost();
  if (tunnel_) modes = tunnel_->modes();
  modes.muted |= carries_mute_;
  if (modes.queued >= 0) modes.queued += static_cast<int64_t>(postponed_.proxy_only());
  return modes;
}

Pinning::Verdict Pinning::offer_deferred(const Request& request) {
  // With replies off, all but plain queueing is left to a tunnel.
  const bool muted = carries_mute_;
  if (!muted && (request.is("quit") || request.is("reset"))) {
    if (listening_.hang_up()) return Verdict::kWait;
    drop_deferred();
    return Verdict::kForProxy;
  }
  if (must_fail(request)) return fail_exec();
  if (const std::string_view error = harmless_error_in_transaction(request); !error.empty())
    return fail_harmlessly(request, error);
  // A refusal dooms the transaction wherever it runs, so it need not choose the server.
  if (!muted && request.denied() && request.command->name != "exec" &&
      deferred_.size() < kMaxDeferredBytes && router_.shards().all_have_users()) {
    defer(request);
    reply().error(acl::denial_error(request.denied_for, *request.command, acl::Context::kQueueing));
    return Verdict::kTaken;
  }
  Placement placement;
  if (request.runnable) placement = router_.place(request);
  const bool all_mirror = router_.shards().all_mirror();
  if (placement.kind == Placement::Kind::kOneShard && request.command->has(commands::kPubSub) &&
      all_mirror) {
    if (router_.shards()[placement.shard].ready()) deferred_home_ = placement;
    placement = {};
  }
  const bool needs_replies =
      request.runnable && (is_about_proxy(request) || request.is("quit") || request.is("reset") ||
                           request.command->routing.has(commands::kListens));
  const bool queues = request.runnable && queues_at_any_shard(request) && !(muted && needs_replies);
  const bool about_proxy = queues && is_about_proxy(request);
  const bool listens = queues && request.command->routing.has(commands::kListens);
  if (about_proxy && postponed_.has_room()) return postpone(request, deferred_count_ - 1);
  if (queues && !about_proxy && placement.kind == Placement::Kind::kAnywhere &&
      deferred_.size() < kMaxDeferredBytes && (!listens || (all_mirror && postponed_.has_room()))) {
    if (listens) postponed_.add(request, deferred_count_ - 1, Postponed::Where::kAlsoAtServer);
    if (changes_subscriptions(request)) postponed_.note_subscription(request, deferred_count_ - 1);
    defer(request);
    if (!muted) reply().status("QUEUED");
    return Verdict::kTaken;
  }

  if (replaying_) {
    const Placement home = place_all(log_->transaction(), router_.shards());
    if (home.kind == Placement::Kind::kOneShard) placement = home;
    if (home.kind == Placement::Kind::kSeveralShards) log_->doom();
  }
  // A command that no one server can run is refused through any, which dooms the transaction.
  // A slot that has no owner yet may be that of a server which has not answered.
  const bool may_have_owner =
      placement.kind == Placement::Kind::kUnserved &&
      router_.shards().slots().owner(placement.slot) == protocol::SlotMap::kNobody &&
      router_.shards().slots().unheard();
  const Destination::Status status = open(
      request,
      placement.kind == Placement::Kind::kOneShard || may_have_owner ? placement : deferred_home_);
  if (status == Destination::Status::kWait) return Verdict::kWait;
  if (status == Destination::Status::kFailed) {
    // The rest of the transaction must not run as if there were none.
    drop_deferred();
    return Verdict::kClose;
  }
  resp::Output& requests = tunnel_->requests(identity_);
  if (std::exchange(replaying_, false)) {
    deferred_.clear();
    deferred_count_ = log_->write_transaction(deferred_);
  }
  if (!muted) tunnel_->swallow(deferred_count_);
  deferred_count_ = 0;
  requests.splice(deferred_);
  sent_multi_ = true;
  return offer(request);
}

Destination::Status Pinning::open(const Request& request, const Placement& placement) {
  assert(!tunnel_);
  const Destination destination = router_.reach(placement);
  if (destination.shard != nullptr) {
    if (!listening_.can_take(*destination.shard)) return Destination::Status::kWait;
    tunnel_ = listening_.take(*destination.shard);
    tunnel_->set_log(listener_ ? nullptr : log_.get());
    map_changes_ = router_.shards().map().changes();
    restore_mute();
  }
  if (destination.status == Destination::Status::kFailed)
    replies_.refuse(request, destination.error);
  return destination.status;
}

Pinning::Verdict Pinning::pass(const Request& request) {
  assert(replies_.empty());
  request.denied() ? send_denial(request) : request.write_to(tunnel_->requests(identity_));
  note_sent(request, ReplayLog::Sent::kAsItIs);
  // Even an EXEC that is refused ends its transaction.
  const bool is_exec = request.command != nullptr && request.command->name == "exec";
  if (is_exec || request.is("discard") || request.is("reset")) {
    postponed_.clear();
    sent_multi_ = false;
  }
  if (!request.runnable) return Verdict::kTaken;
  sent_multi_ |= request.is("multi");
  replies_off_ |= request.is("client|reply") && resp::is_word(request.args[2], "off");
  if (request.is("monitor") && !monitor_) monitor_.emplace(monitors_);
  if (may_block(request)) tunnel_->note_blocking_command();
  reads_.count_forwarded(request,
                         request.fallback != Fallback::kNone ? request.fallback : Fallback::kOrder);
  return Verdict::kTaken;
}

// A cluster's server would redirect another shard's keys before it found any fault.
Pinning::Verdict Pinning::pass_restricted(const Request& request, const connection::Modes& modes) {
  if (!router_.shards().in_cluster() || !request.command->keys.any()) return pass(request);
  send_refusal(restriction_error(request, modes, identity_.protocol));
  return Verdict::kTaken;
}

void Pinning::send_denial(const Request& request) {
  if (!tunnel_->shard().has_users())
    return send_refusal(
        acl::denial_error(request.denied_for, *request.command, acl::Context::kTopLevel));
  write_denial(tunnel_->requests(identity_), request, {.identity = identity_, .modes = modes()});
}

// The server gives the error, and so counts it, and dooms an open transaction.
Pinning::Verdict Pinning::refuse(const Request& request, std::string_view error) {
  errors_.log_refusal(request, error);
  send_refusal(error);
  note_sent(request, ReplayLog::Sent::kAsRefusal);
  return Verdict::kTaken;
}

void Pinning::send_refusal(std::string_view error) {
  resp::write_request(tunnel_->requests(identity_), {protocol::kCommand, "REFUSE", error});
}

void Pinning::release_if_done() {
  if (!tunnel_->settled()) return;
  if (resetting_ || tunnel_->modes().bound() ||
      (tunnel_->modes().listening() && !tunnel_->reusable()))
    return;
  sent_multi_ = false;
  if (log_) {
    log_->note_released();
    tunnel_->set_log(nullptr);
    router_.forget_setbacks();
  }
  listening_.park(std::move(tunnel_));
}

}  // namespace stele::proxy
