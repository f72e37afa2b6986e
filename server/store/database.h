// One of the store's databases. Only the store changes it, until a flush hands it to the disposer.
#pragma once

#include <bitset>

#include "common/base/hash_index.h"
#include "common/protocol/databases.h"
#include "server/store/entry.h"

namespace stele::server {

using DatabaseSet = std::bitset<protocol::kDatabases>;

struct Database {
  // The marked entries are those that expire.
  using Index = HashIndex<Entry, Marks::kUsed>;

  Index index;
  size_t expiring = 0;
  size_t entry_bytes = 0;  // its share of Records::live_bytes()
  // Whether a descriptor for one of its keys may still be good. If so, the key is one that a scan
  // from the cursor would reach.
  bool described = false;
  uint64_t revocation_cursor = 0;
};

}  // namespace stele::server
