#include "server/store/evictor.h"

#include <algorithm>

#include "common/protocol/databases.h"

namespace stele::server {
namespace {

constexpr size_t kEvictionPoolSize = 16;

bool is_random(EvictionPolicy policy) {
  return policy == EvictionPolicy::kAllKeysRandom || policy == EvictionPolicy::kVolatileRandom;
}

}  // namespace

bool Evictor::can_evict() const {
  if (config_.policy == EvictionPolicy::kNoEviction) return false;
  for (int db = 0; db < protocol::kDatabases; ++db) {
    if (eligible_keys(store_.database(db)) > 0) return true;
  }
  return false;
}

Evictor::Room Evictor::evict_for(Demand demand, int64_t unix_ms) {
  if (!can_evict()) {
    ceiling_bytes_ = 0;
    return Room::kNone;
  }
  if (ceiling_bytes_ != 0 && demand == Demand::kNone) return Room::kEnough;
  evict_down_to(std::max<size_t>(config_.maxmemory, ceiling_bytes_), kCommandKeys, unix_ms);
  if (over_limit() && !can_evict()) return Room::kNone;
  return behind() ? Room::kBehind : Room::kEnough;
}

void Evictor::evict_down_to(size_t bytes, size_t max_keys, int64_t unix_ms) {
  assert(config_.policy != EvictionPolicy::kNoEviction && config_.maxmemory != 0);
  if (std::exchange(pool_policy_, config_.policy) != config_.policy) pool_.clear();
  const Update update(store_, unix_ms);
  for (; max_keys > 0 && store_.used_bytes() > bytes && sample(); --max_keys) evict_best();

  if (!has_work()) {
    ceiling_bytes_ = 0;
  } else if (ceiling_bytes_ == 0 || store_.used_bytes() < ceiling_bytes_) {
    ceiling_bytes_ = store_.used_bytes();
  }
}

bool Evictor::sample() {
  const bool expiring_only = is_volatile(config_.policy);
  bool any = false;
  for (int db = 0; db < protocol::kDatabases; ++db) {
    const Database& database = store_.database(db);
    const size_t eligible = eligible_keys(database);
    if (eligible == 0) continue;
    any = true;
    sampled_.clear();
    const auto note = [this](Entry& entry) {
      __builtin_prefetch(&entry);
      sampled_.push_back(&entry);
    };
    const size_t buckets = database.index.bucket_count();
    const size_t wanted = std::min<size_t>(eligible, config_.samples);
    for (size_t at = store_.random().below(buckets); sampled_.size() < wanted; ++at) {
      at = expiring_only ? database.index.next_expiring_bucket(at) : at % buckets;
      database.index.visit_bucket(at, note, expiring_only);
      ++sampled_buckets_;
    }
    for (Entry* entry : sampled_) {
      if (database.foreign_keys == 0 || store_.owns(entry->key())) consider(db, *entry);
    }
  }
  return any;
}

void Evictor::consider(int db, const Entry& entry) {
  const int64_t rank = score(entry);
  if (pool_.size() == kEvictionPoolSize) {
    if (rank <= pool_.front().score) return;
    pool_.erase(pool_.begin());
  }
  const uint64_t hash = entry.hash();
  std::erase_if(pool_,
                [&](const Candidate& known) { return known.hash == hash && known.db == db; });
  const auto place = std::find_if(pool_.begin(), pool_.end(),
                                  [rank](const Candidate& known) { return known.score > rank; });
  pool_.insert(place, {rank, hash, db});
}

void Evictor::evict_best() {
  while (!pool_.empty()) {
    const Candidate best = pool_.back();
    pool_.pop_back();
    Entry* entry = store_.database(best.db).index.find(
        best.hash, [&](const Entry& other) { return other.hash() == best.hash; });
    if (entry == nullptr || (is_volatile(config_.policy) && !entry->expires())) continue;
    if (!store_.owns(entry->key())) continue;
    // It was used after it was sampled.
    if (!is_random(config_.policy) && score(*entry) < best.score) continue;
    store_.evict(best.db, *entry);
    break;
  }
  if (is_random(config_.policy)) pool_.clear();
}

int64_t Evictor::score(const Entry& entry) {
  const int64_t now_ms = store_.now_ms();
  if (is_random(config_.policy)) return static_cast<int64_t>(store_.random().next());
  if (config_.policy == EvictionPolicy::kVolatileTtl) return -entry.expires_at_ms();
  if (is_lfu(config_.policy)) return -int64_t{store_.access().frequency(entry, now_ms)};
  // Minus the time of last use, which unlike the idle time does not drift while it is pooled.
  return -AccessClock::used_at_ms(entry, now_ms);
}

}  // namespace stele::server
