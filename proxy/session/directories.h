// Where one session's server keeps each database's buckets, and when to ask it again. No I/O and no
// clock.
//
// All of it is a hint. A bucket says for itself which keys it is for, and one that has been dropped
// or whose slab has been retired is refused, so a directory that is out of date only costs time.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "common/protocol/databases.h"
#include "common/protocol/messages.h"
#include "proxy/session/lease_state.h"

namespace stele::proxy {

// Where a key's bucket is thought to be.
struct BucketPlace {
  uint64_t offset;
  size_t position;
  uint64_t seed;
  uint64_t key_hash;  // as the server has it
  uint32_t epoch;     // of the directory
};

class Directories {
 public:
  // Forgets them all.
  void reset(uint64_t slab_bytes);

  // Whether to ask for one now: not while it is awaited, nor if that was done in vain a moment ago.
  bool begin_request(int db, int64_t now_ns, int64_t lease_ns);
  bool awaited(int db) const { return requests_[db].unanswered; }
  // Takes one that has just arrived.
  void set(int db, protocol::Directory directory, const LeaseState& lease);
  void forget_requests() { requests_ = {}; }

  // Nothing if the bucket lies in no slab that is known.
  std::optional<BucketPlace> find(int db, std::string_view key) const;
  // A bucket has been seen so deep, which shows how far the index has grown at least.
  void note_depth(int db, size_t position, unsigned depth);

 private:
  struct Known {
    protocol::Directory directory;
    uint32_t epoch = 0;
  };

  struct Request {
    bool unanswered = false;
    int64_t not_before_ns = 0;
  };

  std::array<Known, protocol::kDatabases> known_;
  std::array<Request, protocol::kDatabases> requests_;
  uint64_t slab_bytes_ = 0;
};

}  // namespace stele::proxy
