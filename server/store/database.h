// One of the store's databases. Only the store changes it, until a flush hands it to the disposer.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <memory>
#include <optional>
#include <vector>

#include "common/protocol/databases.h"
#include "server/store/key_index.h"

namespace stele::server {

using DatabaseSet = std::bitset<protocol::kDatabases>;

struct Database {
  Database(Records& records, size_t bucket_slots) : index(records, bucket_slots) {}

  size_t own_keys() const { return index.size() - foreign_keys; }
  // At least so many of those expire.
  size_t own_expiring() const { return expiring - std::min(expiring, foreign_keys); }

  KeyIndex index;
  size_t expiring = 0;
  // Only in a cluster: how many keys each slot has, and how many are in slots of other shards.
  std::vector<uint32_t> keys_by_slot;
  size_t foreign_keys = 0;
  size_t entry_bytes = 0;  // its share of Records::live_bytes()
  // Whether a bucket may be sealed, or a descriptor for one of its keys may still be good. If so,
  // a scan from the cursor would reach it.
  bool described = false;
  uint64_t revocation_cursor = 0;
  // While a capture has yet to go through it, the number that it had at that instant.
  std::optional<int> captured_as;
  uint64_t capture_cursor = 0;
};

using Databases = std::array<std::unique_ptr<Database>, protocol::kDatabases>;

}  // namespace stele::server
