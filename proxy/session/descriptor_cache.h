// The descriptors that one thread holds, within a fixed budget.
//
// They are found by a 64-bit hash of database and key. The key itself is not kept: every read
// brings the record's own key, and validation compares that.
#pragma once

#include <vector>

#include "common/base/hash_index.h"
#include "common/protocol/databases.h"
#include "common/protocol/descriptor.h"
#include "common/protocol/record.h"
#include "proxy/session/fallback.h"
#include "proxy/session/near_cache.h"

namespace stele::proxy {

// A key whose last version was read this often is likely to have its next one read too.
inline constexpr uint8_t kReadsWorthFollowing = 4;

// A descriptor as the proxy keeps it, in one cache line.
struct alignas(64) CachedDescriptor {
  static constexpr int64_t kNever = INT64_MAX;

  uint64_t hash() const { return key_hash; }
  bool has_extents() const { return large && !large->extents.empty(); }
  // A value that follows its key counts as one extent.
  protocol::Extent value_extent(size_t index) const {
    if (has_extents()) return large->extents[index];
    return {offset + protocol::kRecordHeaderBytes + key_bytes, value_bytes};
  }
  void note_read() {
    read_lately = true;
    if (reads < kReadsWorthFollowing) ++reads;
  }
  // It stays as a marker, but its near copy goes.
  void refuse(Fallback reason) {
    refused = reason;
    if (large) large->drop_copy();
  }

  uint64_t key_hash;
  uint64_t offset : 48;
  uint64_t key_bytes : 16;
  uint64_t stamp;
  uint64_t checksum;  // unless the value is short and `from_index`: then it is in the record
  int64_t expires;    // if `from_index` the record's deadline, else a time of this host's
  uint32_t epoch;     // as lease_state.h defines it
  uint32_t value_bytes;
  Ref<LargeValue> large;  // null for a short value
  uint32_t session;       // zero: this slot is unused
  uint8_t db : 4;
  uint8_t reads : 4;  // of this version; it stops at kReadsWorthFollowing
  // Why its last read was refused. It stays as a marker until a new one is found.
  Fallback refused;
  protocol::RecordKind kind;
  bool from_index : 1;  // rather than from a grant
  bool
      read_lately : 1;  // since the clock hand last passed, and since the key was last written here
  uint8_t reported : 6;  // the round in which the server last heard that it was read
};

static_assert(sizeof(CachedDescriptor) == 64 && protocol::kDatabases <= 16);

// When the server was asked for something, by each of the proxy's measures.
struct Asked {
  uint32_t session;
  uint32_t epoch;
  int64_t at_ns;
};

class DescriptorCache {
 public:
  explicit DescriptorCache(size_t budget_bytes);
  DescriptorCache(const DescriptorCache&) = delete;
  DescriptorCache& operator=(const DescriptorCache&) = delete;

  static uint64_t hash(int db, std::string_view key) {
    return hash_bytes(key) + static_cast<uint64_t>(db) * 0x9e3779b97f4a7c15;
  }

  // Makes a grant into what the cache keeps. The time to live counts from when it was asked for.
  static CachedDescriptor from_grant(const protocol::Grant& grant, int db, std::string_view key,
                                     Asked asked);

  void prefetch_bucket(uint64_t hash) const { index_.prefetch_bucket(hash); }
  // Returns a guess for find().
  CachedDescriptor* prefetch_descriptor(uint64_t hash) const { return index_.prefetch_node(hash); }
  // Valid until the next put() or erase(), as a guess is.
  CachedDescriptor* find(uint64_t hash, CachedDescriptor* guess = nullptr) const {
    if (guess != nullptr && guess->key_hash == hash) return guess;
    return index_.find(
        hash, [hash](const CachedDescriptor& descriptor) { return descriptor.key_hash == hash; });
  }

  // For a session to mark its descriptors with. Never zero, and never the same twice.
  uint32_t new_session_id() { return ++last_session_id_; }
  // Descriptors come over several connections, so one that was overtaken is ignored. Returns the
  // cache's own copy, if it has made one.
  CachedDescriptor* put(const CachedDescriptor& descriptor);
  void erase(uint64_t hash);
  size_t size() const { return index_.size(); }

 private:
  static size_t cost_bytes(const CachedDescriptor& descriptor);
  void remove(CachedDescriptor& descriptor);
  void evict_one();

  size_t budget_bytes_;
  size_t used_bytes_ = 0;
  // Reserved in full and filled from the front, so it never moves and is touched only as needed.
  std::vector<CachedDescriptor> slots_;
  std::vector<CachedDescriptor*> unused_;
  size_t hand_ = 0;
  uint32_t last_session_id_ = 0;
  HashIndex<CachedDescriptor> index_;
};

}  // namespace stele::proxy
