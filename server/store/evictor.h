// Keeps the store within maxmemory, by Redis's policies: it samples a few keys for each eviction,
// and remembers the best candidates between evictions.
#pragma once

#include <vector>

#include "server/store/store.h"

namespace stele::server {

class Evictor {
 public:
  // Proxies report their one-sided hits up to `report_delay_ms` late, so published records are
  // taken to have been used that much more recently than they seem.
  Evictor(Store& store, const MemoryConfig& config, int64_t report_delay_ms)
      : store_(store), config_(config), report_delay_ms_(report_delay_ms) {}

  // Call it before a command's update: evicting is one of its own. Returns whether there is room.
  bool make_room(int64_t unix_ms) { return !over_limit() || evict_until_within(unix_ms); }
  bool over_limit() const {
    return config_.maxmemory != 0 && store_.used_bytes() > config_.maxmemory;
  }

 private:
  // The key may have gone or changed since, so it is looked up and scored again.
  struct Candidate {
    int64_t score;
    uint64_t hash;
    int db;
  };

  bool evict_until_within(int64_t unix_ms);
  bool sample();
  void consider(int db, const Entry& entry);
  void evict_best();
  // Higher goes first.
  int64_t score(const Entry& entry);

  Store& store_;
  const MemoryConfig& config_;
  int64_t report_delay_ms_;
  EvictionPolicy pool_policy_ = EvictionPolicy::kNoEviction;
  std::vector<Candidate> pool_;  // by rising score
  std::vector<Entry*> sampled_;
};

}  // namespace stele::server
