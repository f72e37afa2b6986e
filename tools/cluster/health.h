// Whether a cluster is well, and if not, why. No I/O.
#pragma once

#include <string>
#include <vector>

#include "tools/cluster/view.h"

namespace stele::cluster::tool {

struct Health {
  enum class Level : uint8_t {
    kHealthy,
    kDegraded,  // every slot is served, but the cluster would survive less than it should
    kDown,      // some slot is not served
    kUnknown,   // etcd cannot be read
  };

  Level level = Level::kHealthy;
  std::vector<std::string> problems;
  std::vector<std::string> notes;  // work under way, and what does no harm
};

Health assess(const View& view);
// Whether a shard is not serving though its primary is up, as it is for a moment in each handover
// and each move.
bool may_be_pausing(const View& view);

// Each is empty if there is nothing to say. The last is why a copy or a move has failed.
std::string why_not_serving(const View& view, size_t shard);
std::string why_short(const View& view, size_t shard);
std::string last_failure(const View& view, size_t shard);

}  // namespace stele::cluster::tool
