#include "proxy/tunnel/pinning.h"

#include <cassert>

#include "common/commands/table.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxDeferredBytes = size_t{1} << 20;
constexpr size_t kMaxUnsentBytes = size_t{1} << 20;

}  // namespace

Dispatch Pinning::begin(const Request& request) {
  assert(!active());
  if (!replies_.empty()) return Dispatch::kWait;
  if (sharded() && request.is("multi")) {
    request.write_to(deferred_);
    deferred_count_ = 1;
    reply().ok();
    return Dispatch::kTaken;
  }
  const Placement placement = router_.place(request);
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
  if (!replies_.empty() || resetting_) return Verdict::kWait;
  if (!tunnel_) return offer_deferred(request);
  if (!tunnel_->has_room(kMaxUnsentBytes)) return Verdict::kWait;
  if (request.is("exec") && !postponed_.empty()) return begin_exec(request);
  if (!request.runnable) {
    errors_.log_refusal(request, commands::resolution_error(request.args));
    // The server would run a session command, so it is told only the error.
    const bool for_proxies = resp::is_word(request.args[0], "stele");
    return for_proxies ? refuse(request, commands::resolution_error(request.args)) : pass(request);
  }
  if (!tunnel_->shard_is_stele()) return pass(request);

  // The next transaction may be for another server, so the last must first let go of the tunnel.
  if (sharded() && request.is("multi") && !tunnel_->settled()) {
    return Verdict::kWait;
  }
  const Placement placement = router_.place(request);
  const Route route = request.command->routing.route;
  const bool covers_all = sharded() && (route == Route::kAllShards || route == Route::kScan);
  const bool elsewhere = covers_all || (placement.kind != Placement::Kind::kAnywhere &&
                                        (placement.kind != Placement::Kind::kOneShard ||
                                         placement.shard != tunnel_->shard().index()));
  if (!elsewhere && route != Route::kLocal) return pass(request);

  // What to do depends on the state that the earlier commands leave.
  if (!tunnel_->settled()) return Verdict::kWait;
  const connection::Modes& state = tunnel_->modes();
  if (request.is("quit")) return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
  if (request.is("reset")) {
    // The reply is the server's. The tunnel loses its authentication, so it is not used again.
    resetting_ = true;
    pass(request);
    tunnel_->finish();
    return Verdict::kForProxyMuted;
  }
  if (state.subscribed() && identity_.protocol == resp::Protocol::kResp2) {
    return pass(request);
  }
  // Messages that were published before this command must come before its reply.
  caught_up_ = state.subscribed() && !caught_up_;
  if (caught_up_) {
    tunnel_->requests(identity_);
    return Verdict::kWait;
  }
  if (!elsewhere) return offer_for_proxy(request);
  if (state.queued >= 0 || route == Route::kPinned) return refuse(request, kCrossSlotError);
  return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
}

Pinning::Verdict Pinning::offer_for_proxy(const Request& request) {
  const connection::Modes& state = tunnel_->modes();
  if (state.queued < 0 && !state.muted) return Verdict::kForProxy;
  // SYNC brings back what the server makes of the client's identity.
  if (!request.command->routing.has(commands::kAboutProxy)) return pass(request);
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
  request.write_to(tunnel_->requests(identity_));
  return Verdict::kWait;
}

Pinning::Verdict Pinning::finish_exec() {
  if (postponed_.exec_reply() != nullptr && tunnel_ && !tunnel_->settled()) return Verdict::kWait;
  const Dispatch outcome = postponed_.finish();
  if (outcome == Dispatch::kWait) return Verdict::kWait;
  // Messages for a subscriber have been left in the tunnel meanwhile.
  if (tunnel_) waiter_.wake(0);
  return outcome == Dispatch::kClose ? Verdict::kClose : Verdict::kTaken;
}

Pinning::Delivery Pinning::deliver(resp::Output& output) {
  assert(replies_.empty());
  if (!tunnel_) return Delivery::kOk;
  resp::Output* sink = postponed_.executing() ? postponed_.exec_reply() : &output;
  if (sink == nullptr) return Delivery::kOk;
  tunnel_->deliver(*sink, identity_);
  release_if_done();
  if (!tunnel_ || !tunnel_->lost()) return Delivery::kOk;
  tunnel_.reset();
  return std::exchange(resetting_, false) ? Delivery::kOk : Delivery::kStateLost;
}

void Pinning::use_up_skip() {
  if (!resetting_) send_refusal("ERR skipped");
}

void Pinning::end_batch() {
  if (tunnel_) tunnel_->end_batch(identity_);
}

void Pinning::on_input_end(bool all_sent) {
  if (all_sent && !tunnel_) drop_deferred();
  if (tunnel_ && (all_sent || blocking())) tunnel_->finish();
}

bool Pinning::hang_up() {
  if (!tunnel_ || tunnel_->lost()) return false;
  resp::Output dropped;
  tunnel_->finish();
  tunnel_->deliver(dropped, identity_);
  return true;
}

void Pinning::drop_deferred() {
  deferred_.clear();
  deferred_count_ = 0;
  postponed_.clear();
}

connection::Modes Pinning::modes() const {
  connection::Modes modes{.queued = static_cast<int64_t>(deferred_count_) - 1};
  if (tunnel_) modes = tunnel_->modes();
  if (modes.queued >= 0) modes.queued += static_cast<int64_t>(postponed_.proxy_only());
  return modes;
}

Pinning::Verdict Pinning::offer_deferred(const Request& request) {
  if (request.is("quit") || request.is("reset")) {
    drop_deferred();
    return Verdict::kForProxy;
  }
  Placement placement;
  if (request.runnable) placement = router_.place(request);
  const bool queues = request.runnable && !request.command->has(commands::kNoMulti) &&
                      (request.command->routing.route == commands::Route::kLocal ||
                       request.command->routing.route == commands::Route::kByKey) &&
                      !request.is("exec") && !request.is("discard");
  const bool about_proxy = queues && request.command->routing.has(commands::kAboutProxy);
  if (about_proxy && postponed_.has_room()) return postpone(request, deferred_count_ - 1);
  if (queues && !about_proxy && placement.kind == Placement::Kind::kAnywhere &&
      deferred_.size() < kMaxDeferredBytes) {
    request.write_to(deferred_);
    ++deferred_count_;
    reply().status("QUEUED");
    return Verdict::kTaken;
  }

  // A command that no one server can run is refused through any, which dooms the transaction.
  // A slot that has no owner yet may be that of a server which has not answered.
  const bool may_have_owner =
      placement.kind == Placement::Kind::kUnserved &&
      router_.shards().slots().owner(placement.slot) == protocol::SlotMap::kNobody &&
      router_.shards().slots().unheard();
  const Destination::Status status =
      open(request, placement.kind == Placement::Kind::kOneShard || may_have_owner ? placement
                                                                                   : Placement{});
  if (status == Destination::Status::kWait) return Verdict::kWait;
  if (status == Destination::Status::kFailed) {
    // The rest of the transaction must not run as if there were none.
    drop_deferred();
    return Verdict::kClose;
  }
  resp::Output& requests = tunnel_->requests(identity_);
  tunnel_->swallow(std::exchange(deferred_count_, 0));
  requests.splice(deferred_);
  return offer(request);
}

Destination::Status Pinning::open(const Request& request, const Placement& placement) {
  assert(!tunnel_);
  const Destination destination = router_.reach(placement);
  if (destination.shard != nullptr) tunnel_ = tunnels_.take(*destination.shard, waiter_);
  if (destination.status == Destination::Status::kFailed)
    replies_.refuse(request, destination.error);
  return destination.status;
}

Pinning::Verdict Pinning::pass(const Request& request) {
  assert(replies_.empty());
  request.write_to(tunnel_->requests(identity_));
  // Even an EXEC that is refused ends its transaction.
  const bool is_exec = request.command != nullptr && request.command->name == "exec";
  if (is_exec || request.is("discard") || request.is("reset")) postponed_.clear();
  if (!request.runnable) return Verdict::kTaken;
  if (request.command->has(commands::kBlocking)) tunnel_->note_blocking_command();
  reads_.count_forwarded(request,
                         request.fallback != Fallback::kNone ? request.fallback : Fallback::kOrder);
  return Verdict::kTaken;
}

// The server gives the error, and so counts it, and dooms an open transaction.
Pinning::Verdict Pinning::refuse(const Request& request, std::string_view error) {
  errors_.log_refusal(request, error);
  send_refusal(error);
  return Verdict::kTaken;
}

void Pinning::send_refusal(std::string_view error) {
  resp::write_request(tunnel_->requests(identity_), {protocol::kCommand, "REFUSE", error});
}

void Pinning::release_if_done() {
  if (!tunnel_->settled()) return;
  if (resetting_ || !tunnel_->modes().none()) return;
  tunnels_.give_back(std::move(tunnel_));
}

}  // namespace stele::proxy
