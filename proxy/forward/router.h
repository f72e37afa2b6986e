// Finds the servers for one client's commands, and waits for them to be ready.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proxy/forward/cluster_rules.h"
#include "proxy/forward/request.h"
#include "proxy/forward/shard.h"

namespace stele::proxy {

// Where a command's keys are.
struct Placement {
  enum class Kind { kAnywhere, kOneShard, kSeveralShards, kUnserved };
  Kind kind = Kind::kAnywhere;
  size_t shard = 0;
  uint16_t slot = 0;  // for kUnserved
};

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

class Router {
 public:
  Router(const Shards& shards, Waiter& waiter) : shards_(shards), waiter_(waiter) {}

  const Shards& shards() const { return shards_; }

  // The request is runnable.
  Placement place(const Request& request);
  // Among the arguments of the request that was last placed on kSeveralShards.
  std::span<const size_t> key_positions() const { return key_positions_; }

  // Where any command goes if there is one server and nothing to wait for; otherwise null.
  Shard* sole_shard() const {
    return shards_.size() == 1 && !wait_ && shards_[0].ready() ? &shards_[0] : nullptr;
  }
  // The one server for a command.
  Destination reach(const Placement& placement);
  Destination reach(Shard& shard);

  // Whether a runnable request must wait for a pause to end. If so the waiter is woken when it may
  // have. Under a pause of writes a script is not held, since only its server knows if it writes.
  bool holds(const Request& request) { return (any_paused() || held_) && judge_pause(request); }
  void hold();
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

  bool judge_pause(const Request& request);
  // How much longer to wait; zero or less to give up.
  int64_t wait_left_ns(Shard& shard);

  const Shards& shards_;
  Waiter& waiter_;
  std::vector<size_t> key_positions_;
  std::optional<Wait> wait_;
  std::optional<Registry<Waiter>::Entry> held_;
  bool wait_failed_ = false;
};

}  // namespace stele::proxy
