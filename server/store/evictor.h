// Keeps the store within maxmemory, by Redis's policies: it samples a few keys for each eviction,
// and remembers the best candidates between evictions.
//
// It works in bounded steps. What one step leaves of an excess is evicted in the background, and
// commands go on meanwhile. Writes then evict only as much as they add, and wait if a step is not
// enough for that, so the excess does not grow however fast they come.
#pragma once

#include <vector>

#include "server/store/store.h"

namespace stele::server {

class Evictor {
 public:
  enum class Room : uint8_t {
    kEnough,  // within maxmemory, or on the way there
    kBehind,  // writes have outrun eviction, and should wait until it is not behind()
    kNone,    // over maxmemory, with nothing that may be evicted
  };
  // Whether a command can make the store larger.
  enum class Demand : uint8_t { kNone, kMayGrow };

  // The most keys that are evicted before a command, and in a step in the background.
  static constexpr size_t kCommandKeys = 128;
  static constexpr size_t kStepKeys = 256;

  Evictor(Store& store, const MemoryConfig& config) : store_(store), config_(config) {}

  // Call it before a command's update: evicting is one of its own.
  Room make_room(Demand demand, int64_t unix_ms) {
    if (over_limit()) return evict_for(demand, unix_ms);
    ceiling_bytes_ = 0;
    return Room::kEnough;
  }

  bool has_work() const { return over_limit() && can_evict(); }
  // Likewise an update of its own.
  void step(int64_t unix_ms) { evict_down_to(config_.maxmemory, kStepKeys, unix_ms); }
  bool behind() const {
    return ceiling_bytes_ != 0 && store_.used_bytes() > ceiling_bytes_ && has_work();
  }
  // How many it has looked into for candidates.
  uint64_t sampled_buckets() const { return sampled_buckets_; }

 private:
  bool over_limit() const {
    return config_.maxmemory != 0 && store_.used_bytes() > config_.maxmemory;
  }

  // The key may have gone or changed since, so it is looked up and scored again.
  struct Candidate {
    int64_t score;
    uint64_t hash;
    int db;
  };

  bool can_evict() const;
  size_t eligible_keys(const Database& database) const {
    return is_volatile(config_.policy) ? database.own_expiring() : database.own_keys();
  }
  Room evict_for(Demand demand, int64_t unix_ms);
  void evict_down_to(size_t bytes, size_t max_keys, int64_t unix_ms);
  bool sample();
  void consider(int db, const Entry& entry);
  void evict_best();
  // Higher goes first.
  int64_t score(const Entry& entry);

  Store& store_;
  const MemoryConfig& config_;
  EvictionPolicy pool_policy_ = EvictionPolicy::kNoEviction;
  std::vector<Candidate> pool_;  // by rising score
  std::vector<Entry*> sampled_;
  // While an excess is being worked off, the least that the store has held after a step; else zero.
  size_t ceiling_bytes_ = 0;
  uint64_t sampled_buckets_ = 0;
};

}  // namespace stele::server
