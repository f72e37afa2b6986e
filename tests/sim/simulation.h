// One run: servers, proxies and clients under faults, and then without them. It passes if every
// history is linearizable, every command was answered or its connection closed, and service and
// one-sided reads came back once the faults had stopped.
#pragma once

#include "tests/sim/outcome.h"

namespace stele::sim {

// One at a time in a process, since protocol::enforced() asks the current one.
Outcome simulate(const Plan& plan, Tally& tally);

}  // namespace stele::sim
