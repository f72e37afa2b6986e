// Deletes expired keys that nobody asks for, by sweeping the indexes. Slots are marked if their
// entry expires, so the sweep touches no other entry and needs no table of its own.
#pragma once

#include <array>
#include <vector>

#include "common/protocol/databases.h"
#include "server/store/store.h"

namespace stele::server {

class Expirer {
 public:
  // kBehind: many of the keys swept had expired, so another step is worthwhile at once.
  enum class Progress { kCaughtUp, kBehind };

  explicit Expirer(Store& store) : store_(store) {}

  // Sweeps a short stretch of each database, inside an update.
  Progress step();

  // An estimate from the keys swept lately.
  int64_t average_ttl_ms(int db) const { return sweeps_[db].average_ttl_ms; }

 private:
  struct Sweep {
    size_t bucket = 0;
    int64_t average_ttl_ms = 0;
  };

  Progress sweep(int db);

  Store& store_;
  std::array<Sweep, protocol::kDatabases> sweeps_{};
  std::vector<Entry*> seen_;
};

}  // namespace stele::server
