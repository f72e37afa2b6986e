// Whether a cluster has come to rest as it should. It looks into the servers.
#pragma once

#include "tests/sim/deployment.h"

namespace stele::sim {

// Each returns what is amiss, or an empty string.

// The plan has been carried out, each shard has all the copies that it can, each serves, and no
// server is still at any task.
std::string why_unsettled(const Plan& plan, Deployment& deployment);
// The members of each shard hold the same keys, with the same values and deadlines, and no other
// server holds any. The cluster is settled.
std::string why_copies_differ(Deployment& deployment);

}  // namespace stele::sim
