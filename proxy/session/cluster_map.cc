#include "proxy/session/cluster_map.h"

#include <algorithm>

#include "common/base/hash.h"

namespace stele::proxy {

using protocol::Topology;

bool has_same_primary(const Topology::Shard& a, const Topology::Shard& b) {
  const auto has_one = [](const Topology::Shard& shard) {
    return shard.slots.any() && !shard.servers.empty();
  };
  if (!has_one(a) || !has_one(b)) return has_one(a) == has_one(b);
  return a.epoch == b.epoch && a.servers.front() == b.servers.front();
}

bool ClusterMap::precedes(const Topology& other) const {
  if (!created()) return !followed_ || !other.cluster_id.empty();
  return other.cluster_id == topology_.cluster_id && other.version > topology_.version;
}

void ClusterMap::take(Topology topology) {
  bool moved = !created() || !precedes(topology);
  bool succeeded = moved;
  const auto any_slot = [](const Topology::Shard& shard) { return shard.slots.any(); };
  if (std::ranges::none_of(topology.shards, any_slot))
    topology.shards = {{.slots = protocol::SlotSet().set()}};

  shards_with_slots_.clear();
  slots_digest_ = hash_bytes(topology.cluster_id, 0);
  for (size_t index = 0; index < topology.shards.size(); ++index) {
    const Topology::Shard& next = topology.shards[index];
    moved |= next.slots != shard(index).slots;
    succeeded |= !has_same_primary(next, shard(index));
    if (next.slots.none()) continue;
    shards_with_slots_.push_back(index);
    slots_digest_ = hash_bytes(protocol::format_slots(next.slots), slots_digest_ + index);
  }
  moves_ += moved ? 1 : 0;
  successions_ += succeeded ? 1 : 0;
  changes_ += moved || succeeded ? 1 : 0;
  topology_ = std::move(topology);
  followed_ = true;
}

const Topology::Shard& ClusterMap::shard(size_t index) const {
  static const Topology::Shard kAbsent;
  return index < topology_.shards.size() ? topology_.shards[index] : kAbsent;
}

bool ClusterMap::lists(const protocol::ServerAddress& server) const {
  return std::ranges::any_of(topology_.shards, [&](const Topology::Shard& shard) {
    return std::ranges::count(shard.servers, server) > 0;
  });
}

}  // namespace stele::proxy
