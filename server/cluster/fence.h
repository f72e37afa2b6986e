// Brings a primary to where it may give keys away: no proxy can read them, and no command runs.
// Destroying it lifts both.
//
// It reads etcd first, since the shard stays closed for as long as the swap is undecided. Reads go
// over RESP while the leases end, so commands wait only once it is closed.
#pragma once

#include "common/protocol/safeguards.h"
#include "server/cluster/context.h"

namespace stele::server {

class Fence {
 public:
  // The context must outlive it. `safeguard` names the rule that the leases must have ended.
  Fence(const NodeContext& context, protocol::Safeguard safeguard)
      : context_(context), safeguard_(safeguard), begun_ns_(context.loop.now_ns()) {
    context_.view.refresh();
  }

  void advance(int64_t now_ns) {
    context_.advance_by(now_ns + context_.parameters().heartbeat_ns() / kLooksPerHeartbeat);
    if (context_.engine.in_script()) return;
    if (stage_ == Stage::kReading && context_.view.fresh_as_of_ns() >= begun_ns_)
      stage_ = Stage::kEndingLeases;
    if (stage_ != Stage::kEndingLeases) return;
    if (context_.exported.sessions().any_may_read(now_ns) && protocol::enforced(safeguard_)) return;
    stage_ = Stage::kClosed;
    closed_ns_ = now_ns;
  }

  bool withholds_leases() const {
    return stage_ != Stage::kReading && protocol::enforced(safeguard_);
  }
  bool closed() const { return stage_ == Stage::kClosed; }
  // Whoever has not proposed its swap by then should give up.
  bool overdue(int64_t now_ns) const {
    const cluster::Parameters& parameters = context_.parameters();
    return closed() ? now_ns - closed_ns_ > parameters.patience_ns()
                    : now_ns - begun_ns_ > parameters.promise_ns();
  }

 private:
  enum class Stage : uint8_t { kReading, kEndingLeases, kClosed };

  static constexpr int64_t kLooksPerHeartbeat = 50;

  const NodeContext& context_;
  const protocol::Safeguard safeguard_;
  const int64_t begun_ns_;
  int64_t closed_ns_ = 0;
  Stage stage_ = Stage::kReading;
};

}  // namespace stele::server
