// What a proxy on this host would make of a cluster, given one of its servers as a seed.
#pragma once

#include <vector>

#include "tools/doctor/report.h"
#include "tools/doctor/session.h"

namespace stele::doctor {

// The seed has a topology(). It greets each member of each shard, at the address in the map.
std::vector<Finding> examine_cluster(const Session& seed, const Options& options);

}  // namespace stele::doctor
