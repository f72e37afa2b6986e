#include "proxy/session/directories.h"

#include <algorithm>

#include "common/base/hash.h"
#include "common/base/linear_hashing.h"
#include "common/protocol/bucket.h"

namespace stele::proxy {
namespace {

// A directory that proves to be unchanged is asked for this many times in a lease at most.
constexpr int64_t kDirectoriesPerLease = 64;

}  // namespace

void Directories::reset(uint64_t slab_bytes) {
  known_ = {};
  slab_bytes_ = slab_bytes;
}

bool Directories::begin_request(int db, int64_t now_ns, int64_t lease_ns) {
  Request& request = requests_[db];
  if (request.unanswered || now_ns < request.not_before_ns) return false;
  request = {.unanswered = true, .not_before_ns = now_ns + lease_ns / kDirectoriesPerLease};
  return true;
}

void Directories::set(int db, protocol::Directory directory, const LeaseState& lease) {
  Known& known = known_[db];
  const auto retired = [&](uint32_t slab) {
    return slab != protocol::Directory::kOnHeap &&
           lease.retired_since(slab * slab_bytes_, known.epoch);
  };
  const bool outdated = directory.slabs != known.directory.slabs ||
                        directory.buckets < known.directory.buckets ||
                        std::ranges::any_of(known.directory.slabs, retired);
  known = {std::move(directory), lease.epoch()};
  requests_[db].unanswered = false;
  if (outdated) requests_[db].not_before_ns = 0;
}

std::optional<BucketPlace> Directories::find(int db, std::string_view key) const {
  const auto& [directory, epoch] = known_[db];
  if (directory.buckets == 0) return std::nullopt;
  const uint64_t hash = hash_bytes(key, directory.seed);
  const size_t position = linear_hashing::position_of(hash, directory.buckets);
  const uint64_t at = position * sizeof(protocol::Bucket);
  const size_t segment = at >> std::countr_zero(slab_bytes_);
  if (segment >= directory.slabs.size() ||
      directory.slabs[segment] == protocol::Directory::kOnHeap) {
    return std::nullopt;
  }
  return BucketPlace{directory.slabs[segment] * slab_bytes_ + (at & (slab_bytes_ - 1)), position,
                     directory.seed, hash, epoch};
}

void Directories::note_depth(int db, size_t position, unsigned depth) {
  uint64_t& buckets = known_[db].directory.buckets;
  buckets = std::max<uint64_t>(buckets, linear_hashing::fewest_buckets(position, depth));
}

}  // namespace stele::proxy
