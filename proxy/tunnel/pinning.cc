#include "proxy/tunnel/pinning.h"

#include "proxy/frontend/client.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxDeferredBytes = size_t{1} << 20;
constexpr size_t kMaxUnsentBytes = size_t{1} << 20;

bool is_command(const Request& request, std::string_view name) {
  return request.route != nullptr && request.command->name == name;
}

}  // namespace

bool Pinning::begin(const Request& request) {
  if (!client_.replies().empty()) return false;
  if (worker_.shards().size() > 1 && is_command(request, "multi")) {
    request.write_to(deferred_);
    deferred_count_ = 1;
    client_.reply().ok();
    return true;
  }
  const Placement placement = client_.forwarder().place(request);
  if (!open(placement)) return false;
  if (tunnel_) {
    pass(request);
  } else if (placement.kind != Placement::Kind::kSeveralShards &&
             (is_command(request, "multi") || is_command(request, "watch"))) {
    // Commands pipelined behind it must not run unguarded if the server comes back.
    client_.close_after_replies();
  }
  return true;
}

Pinning::Verdict Pinning::offer(const Request& request) {
  using Kind = Route::Kind;
  if (!client_.replies().empty() || resetting_) return Verdict::kWait;
  if (!tunnel_) return offer_deferred(request);
  if (!tunnel_->has_room(kMaxUnsentBytes)) return Verdict::kWait;
  if (request.route == nullptr) {
    // The server would run a session command, so it is told only the error.
    const bool for_proxies = resp::is_word(request.args[0], "stele");
    return for_proxies ? refuse(commands::resolution_error(request.args)) : pass(request);
  }
  if (!tunnel_->shard_is_stele()) return pass(request);

  // The next transaction may be for another server, so the last must first let go of the tunnel.
  if (worker_.shards().size() > 1 && is_command(request, "multi") && !tunnel_->settled()) {
    return Verdict::kWait;
  }
  const Placement placement = client_.forwarder().place(request);
  const Kind kind = request.route->kind;
  const bool covers_all =
      worker_.shards().size() > 1 && (kind == Kind::kEveryShard || kind == Kind::kScan);
  const bool elsewhere = covers_all || (placement.kind != Placement::Kind::kAnywhere &&
                                        (placement.kind != Placement::Kind::kOneShard ||
                                         placement.shard != tunnel_->shard().index()));
  if (!elsewhere && kind != Kind::kLocal) return pass(request);

  // What to do depends on the state that the earlier commands leave.
  if (!tunnel_->settled()) return Verdict::kWait;
  const connection::Modes& state = tunnel_->modes();
  if (is_command(request, "quit"))
    return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
  if (is_command(request, "reset")) {
    // The reply is the server's. The tunnel loses its authentication, so it is not used again.
    resetting_ = true;
    pass(request);
    tunnel_->finish();
    return Verdict::kForProxyMuted;
  }
  if (state.subscribed() && client_.identity().protocol == resp::Protocol::kResp2) {
    return pass(request);
  }
  // Messages that were published before this command must come before its reply.
  caught_up_ = state.subscribed() && !caught_up_;
  if (caught_up_) {
    tunnel_->requests(client_.identity());
    return Verdict::kWait;
  }
  if (!elsewhere) return state.queued >= 0 || state.muted ? pass(request) : Verdict::kForProxy;
  if (state.queued >= 0 || kind == Kind::kDedicated) return refuse(kCrossSlotError);
  return state.muted ? Verdict::kForProxyMuted : Verdict::kForProxy;
}

bool Pinning::deliver(resp::Output& output) {
  if (!tunnel_) return true;
  tunnel_->deliver(output, client_.identity());
  release_if_done();
  if (!tunnel_ || !tunnel_->lost()) return true;
  tunnel_.reset();
  return std::exchange(resetting_, false);
}

void Pinning::use_up_skip() {
  if (!resetting_) refuse("ERR skipped");
}

void Pinning::end_batch() {
  if (tunnel_) tunnel_->end_batch();
}

void Pinning::on_input_end(bool all_sent) {
  if (all_sent && !tunnel_) close();
  if (tunnel_ && (all_sent || blocking_)) tunnel_->finish();
}

void Pinning::close() {
  tunnel_.reset();
  deferred_.clear();
  deferred_count_ = 0;
}

connection::Modes Pinning::modes() const {
  if (tunnel_) return tunnel_->modes();
  return {.queued = static_cast<int64_t>(deferred_count_) - 1};
}

Pinning::Verdict Pinning::offer_deferred(const Request& request) {
  if (is_command(request, "quit") || is_command(request, "reset")) {
    close();
    return Verdict::kForProxy;
  }
  Placement placement;
  if (request.route != nullptr) placement = client_.forwarder().place(request);
  const bool queues = request.route != nullptr && !request.command->has(commands::kNoMulti) &&
                      (request.route->kind == Route::Kind::kLocal ||
                       request.route->kind == Route::Kind::kForward) &&
                      !is_command(request, "exec") && !is_command(request, "discard");
  if (queues && placement.kind == Placement::Kind::kAnywhere &&
      deferred_.size() < kMaxDeferredBytes) {
    request.write_to(deferred_);
    ++deferred_count_;
    client_.reply().status("QUEUED");
    return Verdict::kTaken;
  }

  // A command that no one server can run is refused through any, which dooms the transaction.
  // A slot that has no owner yet may be that of a server which has not answered.
  const bool may_have_owner = placement.kind == Placement::Kind::kUnserved &&
                              worker_.slots().owner(placement.slot) == protocol::SlotMap::kNobody &&
                              worker_.slots().unheard();
  if (!open(placement.kind == Placement::Kind::kOneShard || may_have_owner ? placement
                                                                           : Placement{})) {
    return Verdict::kWait;
  }
  if (!tunnel_) {
    // The rest of the transaction must not run as if there were none.
    close();
    client_.close_after_replies();
    return Verdict::kTaken;
  }
  resp::Output& requests = tunnel_->requests(client_.identity());
  tunnel_->swallow(std::exchange(deferred_count_, 0));
  requests.splice(deferred_);
  return offer(request);
}

// False if it must wait. If the server cannot be reached, there is an error reply and no tunnel.
bool Pinning::open(const Placement& placement) {
  Shard* shard = nullptr;
  const Forwarder::Reach reached = client_.forwarder().reach(placement, shard);
  if (reached == Forwarder::Reach::kReady) {
    tunnel_ = shard->take_tunnel();
    tunnel_->set_client(&client_);
  }
  return reached != Forwarder::Reach::kWait;
}

Pinning::Verdict Pinning::pass(const Request& request) {
  request.write_to(tunnel_->requests(client_.identity()));
  if (request.route == nullptr) return Verdict::kTaken;
  blocking_ |= request.command->has(commands::kBlocking);
  if (request.route->kind == Route::Kind::kRead) {
    worker_.stats().count_fallbacks(Fallback::kOrder, request.args.size() - 1);
  }
  return Verdict::kTaken;
}

Pinning::Verdict Pinning::refuse(std::string_view error) {
  resp::write_request(tunnel_->requests(client_.identity()), {protocol::kCommand, "REFUSE", error});
  return Verdict::kTaken;
}

void Pinning::release_if_done() {
  if (!tunnel_->settled()) return;
  blocking_ = false;
  if (resetting_ || !tunnel_->modes().none()) return;
  Shard& shard = tunnel_->shard();
  shard.return_tunnel(std::move(tunnel_));
}

}  // namespace stele::proxy
