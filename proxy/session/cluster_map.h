// The map of the cluster that one thread follows, if it follows one, and counts of its changes by
// which the rest of the proxy notices them. No I/O.
//
// Before the cluster is created, the map has one shard with all the slots and no server, so that
// commands wait for it as for any other shard.
#pragma once

#include "common/protocol/topology.h"

namespace stele::proxy {

class ClusterMap {
 public:
  bool followed() const { return followed_; }
  bool created() const { return !topology_.cluster_id.empty(); }
  const protocol::Topology& topology() const { return topology_; }
  int64_t version() const { return topology_.version; }

  // Whether that is a later map of the same cluster, or the first.
  bool precedes(const protocol::Topology& other) const;
  // One that it does not precede is taken for another cluster's, in which everything has changed.
  void take(protocol::Topology topology);

  // Any number may be asked for. A shard that the map lacks has no slots.
  const protocol::Topology::Shard& shard(size_t index) const;
  bool has_slots(size_t index) const { return shard(index).slots.any(); }
  // In rising order.
  const std::vector<size_t>& shards_with_slots() const { return shards_with_slots_; }
  bool lists(const protocol::ServerAddress& server) const;

  // These stay zero without a cluster. They rise when a slot goes to another shard; when the
  // primaries that have slots become others; and at either.
  uint64_t moves() const { return moves_; }
  uint64_t successions() const { return successions_; }
  uint64_t changes() const { return changes_; }
  // Of the cluster's id and the shards' slots. It is the same at every proxy.
  uint64_t slots_digest() const { return slots_digest_; }

 private:
  bool followed_ = false;
  protocol::Topology topology_;
  std::vector<size_t> shards_with_slots_;
  uint64_t moves_ = 0;
  uint64_t successions_ = 0;
  uint64_t changes_ = 0;
  uint64_t slots_digest_ = 0;
};

// Whether commands for the one would go to the same process as for the other, or to none for both.
bool has_same_primary(const protocol::Topology::Shard& a, const protocol::Topology::Shard& b);

}  // namespace stele::proxy
