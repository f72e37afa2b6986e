// Removes, a few at a time, the keys of slots that a primary does not own: those that it has given
// away, and those of an import that failed.
#pragma once

#include <array>

#include "server/store/store.h"

namespace stele::server {

class Purge {
 public:
  explicit Purge(Store& store) : store_(store) {}

  // An update of its own.
  void step(int64_t unix_ms);

 private:
  Store& store_;
  std::array<uint64_t, protocol::kDatabases> cursors_{};
};

}  // namespace stele::server
