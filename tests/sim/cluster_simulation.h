// One run of a cluster: under mishaps, and then without them. It passes if each slot's history is
// linearizable, with keys lost only where every member of a shard was killed; if the cluster then
// settles, with service and one-sided reads back and all copies alike; and if, once settled, it
// does without etcd.
#pragma once

#include "tests/sim/outcome.h"

namespace stele::sim {

// For simulate(), which is the one to call.
Outcome simulate_cluster(const Plan& plan, Tally& tally);

}  // namespace stele::sim
