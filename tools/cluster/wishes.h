// The commands that change a cluster. No I/O.
//
// The servers do the work. A wish looks at the cluster as it is now and says what comes next, so it
// can be taken up again after an interruption, a lost race, or a write whose outcome is unknown.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tools/cluster/view.h"

namespace stele::cluster::tool {

struct Step {
  enum class Kind : uint8_t {
    kWrite,
    kWait,  // for the servers to do their work
    kLack,  // too few servers answer; nothing has been written
    kDone,
  };

  Kind kind;
  std::string text;  // for a write, it is shown once that has been applied
  Transaction transaction;
  // A wait has got further if fewer things are left, or as many and more keys have been sent.
  size_t left = 0;
  int64_t keys = 0;
};

// Throws Failure.
using Wish = std::function<Step(const View&)>;

// If the cluster exists, its failover time is compared only if `failover_given`.
Wish create(Parameters parameters, size_t shards, bool failover_given);
Wish rebalance(size_t shards);
Wish drain(std::string name);
Wish failover(size_t shard);
Wish forget(std::string name, bool force);

}  // namespace stele::cluster::tool
