// Finds the servers for one client's commands, and waits for them to be ready.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/forward/cluster_rules.h"
#include "proxy/forward/placement.h"
#include "proxy/forward/shard.h"

namespace stele::proxy {

struct Destination {
  enum class Status {
    kReady,
    kWait,  // the Waiter is woken when it is worth asking again
    kFailed,
  };
  Status status;
  Shard* shard = nullptr;  // for kReady
  std::string error;       // for kFailed: the reply
};

// The least pause that holds a command. A script is not counted as a write.
protocol::Pause pause_that_holds(const commands::Command& command);

class Router {
 public:
  Router(const Shards& shards, Waiter& waiter) : shards_(shards), waiter_(waiter) {}

  const Shards& shards() const { return shards_; }

  // The request is runnable.
  Placement place(const Request& request) {
    if (shards_.size() == 1) return Placement::at(0);
    return Placement::of(request, shards_.slots(), key_positions_);
  }
  // Among the arguments of the request that was last placed on kSeveralShards.
  std::span<const size_t> key_positions() const { return key_positions_; }

  // Where any command goes if there is one server and nothing to wait for; otherwise null.
  Shard* sole_shard() const {
    return shards_.size() == 1 && !wait_ && shards_[0].ready() ? &shards_[0] : nullptr;
  }
  // The one server for a command.
  Destination reach(const Placement& placement);
  Destination reach(Shard& shard);
  // For a command that can do without that shard of a cluster, and so does not sit out a failover.
  Destination reach_soon(Shard& shard);

  // Commands have come back from a cluster's server. Returns whether they are worth sending again:
  // under one map, that is so only for a time, and only after a few lost connections.
  bool bear_setback(bool connection_lost);
  void forget_setbacks() { setbacks_.reset(); }

  // Whether a runnable request must wait for a pause to end. If so the waiter is woken when it may
  // have. Under a pause of writes a script is not held, since only its server knows if it writes.
  bool holds(const Request& request) { return (any_paused() || held_) && judge_pause(request); }
  void hold();
  void release() { held_.reset(); }
  bool held() const { return held_.has_value(); }
  bool any_paused() const { return shards_.pauses().shards > 0; }

  // Once a wait has failed, the rest of the pipeline does not wait again. Call this where it ends.
  void end_pipeline() { wait_failed_ = false; }

 private:
  struct Wait {
    Wait(Shard& awaited, Waiter& waiter);

    Shard& shard;
    Registry<Waiter>::Entry registration;
    int64_t since_ns;
    uint64_t failed_attempts;
  };

  struct Setbacks {
    uint64_t map_changes;
    int64_t since_ns;
    int losses;
  };

  Destination await_primary(Shard& shard, int64_t timeout_ns);
  bool judge_pause(const Request& request);
  // How much longer to wait; zero or less to give up.
  int64_t wait_left_ns(Shard& shard);

  const Shards& shards_;
  Waiter& waiter_;
  std::vector<size_t> key_positions_;
  std::optional<Wait> wait_;
  std::optional<Registry<Waiter>::Entry> held_;
  std::optional<Setbacks> setbacks_;
  bool wait_failed_ = false;
};

}  // namespace stele::proxy
