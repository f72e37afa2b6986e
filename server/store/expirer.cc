#include "server/store/expirer.h"

#include <algorithm>

#include "common/protocol/databases.h"

namespace stele::server {
namespace {

constexpr size_t kSweepKeys = 128;

}  // namespace

Expirer::Progress Expirer::step() {
  Progress progress = Progress::kCaughtUp;
  for (int db = 0; db < protocol::kDatabases; ++db) progress = std::max(progress, sweep(db));
  return progress;
}

Expirer::Progress Expirer::sweep(int db) {
  const Database& database = store_.database(db);
  Sweep& state = sweeps_[db];
  if (database.expiring == 0) {
    state.average_ttl_ms = 0;
    return Progress::kCaughtUp;
  }

  seen_.clear();
  // It never comes round to a bucket again, since by then it has seen them all.
  while (seen_.size() < std::min(database.expiring, kSweepKeys)) {
    state.bucket = database.index.next_expiring_bucket(state.bucket + 1);
    const auto note = [this](Entry& entry) {
      __builtin_prefetch(&entry);
      seen_.push_back(&entry);
    };
    database.index.visit_bucket(state.bucket, note, /*expiring_only=*/true);
  }

  size_t expired = 0;
  int64_t mean_ttl_ms = 0;
  for (Entry* entry : seen_) {
    if (store_.expired(*entry)) {
      store_.expire(db, *entry);
      ++expired;
    } else {
      mean_ttl_ms += (entry->expires_at_ms() - store_.now_ms()) / std::ssize(seen_);
    }
  }
  if (expired < seen_.size()) {
    int64_t& average = state.average_ttl_ms;
    average = average == 0 ? mean_ttl_ms : average + (mean_ttl_ms - average) / 8;
  }
  return expired > seen_.size() / 10 ? Progress::kBehind : Progress::kCaughtUp;
}

}  // namespace stele::server
