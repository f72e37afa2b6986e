#include "common/protocol/bucket.h"

#include "common/base/hash.h"
#include "common/protocol/safeguards.h"

namespace stele::protocol {

uint64_t bucket_checksum(const Bucket& bucket, uint64_t version, size_t position, uint64_t seed) {
  constexpr size_t kSummedFrom = offsetof(Bucket, checksum) + sizeof bucket.checksum;
  if (!enforced(Safeguard::kChecksumCoversVersion)) version = kOpenVersion;
  return hash_bytes(
      {reinterpret_cast<const char*>(&bucket) + kSummedFrom, sizeof bucket - kSummedFrom},
      Random(seed + position).next() + version);
}

Finding search_bucket(const Bucket& copy, int db, size_t position, uint64_t seed,
                      uint64_t key_hash) {
  using Kind = Finding::Kind;
  if (copy.version == kOpenVersion ||
      (copy.checksum != bucket_checksum(copy, copy.version, position, seed) &&
       enforced(Safeguard::kBucketChecksum)) ||
      (static_cast<int>(copy.db) != db && enforced(Safeguard::kBucketDatabase))) {
    return {Kind::kNotSealed};
  }
  if (key_hash % (uint64_t{1} << copy.depth) != position && enforced(Safeguard::kBucketDepth)) {
    return {Kind::kSplit};
  }

  const uint32_t tag = Slot::tag_of(key_hash);
  Finding finding{Kind::kMissing};
  for (const Slot slot : copy.slots) {
    if (slot.tag() != tag || slot.empty()) continue;
    if (finding.kind == Kind::kSlot) return {Kind::kUnsure};
    finding = {Kind::kSlot, slot};
  }
  const bool may_overflow = (copy.filter & Bucket::filter_bit(tag)) != 0;
  if (finding.kind == Kind::kMissing && may_overflow && enforced(Safeguard::kOverflowFilter)) {
    return {Kind::kUnsure};
  }
  return finding;
}

}  // namespace stele::protocol
