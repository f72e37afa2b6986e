// A spare's offer to be the first member of a shard that has none alive. It leaves one failover
// time to each spare that has a better claim.
#pragma once

#include "server/cluster/view.h"

namespace stele::server {

class Volunteer {
 public:
  // The view must outlive it.
  explicit Volunteer(ClusterView& view) : view_(view) {}

  // Only while `self` is a spare.
  void advance(const cluster::Member& self, int64_t now_ns);
  void withdraw() { vacant_since_ns_.reset(); }

 private:
  ClusterView& view_;
  std::optional<int64_t> vacant_since_ns_;
};

}  // namespace stele::server
