#include "proxy/session/standing.h"

#include <algorithm>
#include <utility>

#include "common/base/time.h"
#include "proxy/session/cluster_map.h"

namespace stele::proxy {

Standing::Change Standing::assign(const protocol::Topology::Shard& shard) {
  const protocol::Topology::Shard last = std::exchange(assigned_, shard);
  if (!has_same_primary(last, shard) || last.slots.any() != shard.slots.any())
    return Change::kOtherPrimary;
  return (last.slots & ~shard.slots).any() ? Change::kLostSlots : Change::kNone;
}

void Standing::claim(const protocol::Topology& topology, size_t shard) {
  claimed_ = shard < topology.shards.size() ? topology.shards[shard] : protocol::Topology::Shard{};
}

bool Standing::maps_agree() const {
  return claimed_.epoch == assigned_.epoch && claimed_.slots == assigned_.slots;
}

void Standing::doubt(std::string_view why, int64_t since_ns) {
  doubt_ = why;
  doubted_ns_ = std::max(doubted_ns_, since_ns);
}

// A handover is over in a few milliseconds, and a failover takes seconds.
int64_t Standing::retry_delay_ns(int64_t unserved_ns) {
  return std::clamp(unserved_ns / 4, 2 * kMillisecond, 100 * kMillisecond);
}

}  // namespace stele::proxy
