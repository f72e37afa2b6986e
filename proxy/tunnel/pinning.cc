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
  const Destination::Status status = open(placement);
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
  if (!replies_.empty() || resetting_) return Verdict::kWait;
  if (!tunnel_) return offer_deferred(request);
  if (!tunnel_->has_room(kMaxUnsentBytes)) return Verdict::kWait;
  if (!request.runnable) {
    // The server would run a session command, so it is told only the error.
    const bool for_proxies = resp::is_word(request.args[0], "stele");
    return for_proxies ? refuse(commands::resolution_error(request.args)) : pass(request);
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
  if (!elsewhere) return state.queued >= 0 || state.muted ? pass(request) : Verdict::kForProxy;
  if (state.queued >= 0 || route == Route::kPinned) return refuse(kCrossSlotError);
  return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
}

Pinning::Delivery Pinning::deliver(resp::Output& output) {
  assert(replies_.empty());
  if (!tunnel_) return Delivery::kOk;
  tunnel_->deliver(output, identity_);
  release_if_done();
  if (!tunnel_ || !tunnel_->lost()) return Delivery::kOk;
  tunnel_.reset();
  return std::exchange(resetting_, false) ? Delivery::kOk : Delivery::kStateLost;
}

void Pinning::use_up_skip() {
  if (!resetting_) refuse("ERR skipped");
}

void Pinning::end_batch() {
  if (tunnel_) tunnel_->end_batch();
}

void Pinning::on_input_end(bool all_sent) {
  if (all_sent && !tunnel_) drop_deferred();
  if (tunnel_ && (all_sent || blocking_)) tunnel_->finish();
}

void Pinning::drop_deferred() {
  deferred_.clear();
  deferred_count_ = 0;
}

connection::Modes Pinning::modes() const {
  if (tunnel_) return tunnel_->modes();
  return {.queued = static_cast<int64_t>(deferred_count_) - 1};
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
  if (queues && placement.kind == Placement::Kind::kAnywhere &&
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
  const Destination::Status status = open(
      placement.kind == Placement::Kind::kOneShard || may_have_owner ? placement : Placement{});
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

Destination::Status Pinning::open(const Placement& placement) {
  assert(!tunnel_);
  const Destination destination = router_.reach(placement);
  if (destination.shard != nullptr) tunnel_ = tunnels_.take(*destination.shard, waiter_);
  if (destination.status == Destination::Status::kFailed) reply().error(destination.error);
  return destination.status;
}

Pinning::Verdict Pinning::pass(const Request& request) {
  assert(replies_.empty());
  request.write_to(tunnel_->requests(identity_));
  if (!request.runnable) return Verdict::kTaken;
  blocking_ |= request.command->has(commands::kBlocking);
  if (request.is_read()) {
    fallbacks_.add(Fallback::kOrder, request.args.size() - 1);
  }
  return Verdict::kTaken;
}

Pinning::Verdict Pinning::refuse(std::string_view error) {
  resp::write_request(tunnel_->requests(identity_), {protocol::kCommand, "REFUSE", error});
  return Verdict::kTaken;
}

void Pinning::release_if_done() {
  if (!tunnel_->settled()) return;
  blocking_ = false;
  if (resetting_ || !tunnel_->modes().none()) return;
  tunnels_.give_back(std::move(tunnel_));
}

}  // namespace stele::proxy
