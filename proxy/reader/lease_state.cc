#include "proxy/reader/lease_state.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstring>

#include "common/protocol/record.h"
#include "common/protocol/safeguards.h"

namespace stele::proxy {

using protocol::enforced;
using protocol::Safeguard;

void LeaseState::begin(uint32_t session, uint64_t arena_bytes, uint64_t slab_bytes) {
  assert(session != 0 && std::has_single_bit(slab_bytes));
  session_ = session;
  ends_ns_ = 0;
  slab_shift_ = std::countr_zero(slab_bytes);
  retired_through_.assign(arena_bytes / slab_bytes, -1);
}

void LeaseState::end() {
  session_ = 0;
  ends_ns_ = 0;
}

void LeaseState::extend(int64_t sent_ns, int64_t granted_ns) {
  assert(session_ != 0);
  ends_ns_ = std::max(ends_ns_, sent_ns + granted_ns);
}

bool LeaseState::retire(const protocol::Retirement& retirement) {
  if (retirement.slab >= retired_through_.size()) return false;
  retired_through_[retirement.slab] = retirement.generation;
  return true;
}

bool LeaseState::running(int64_t now_ns) const {
  return now_ns < ends_ns_ || (ends_ns_ != 0 && !enforced(Safeguard::kLeaseCheck));
}

Fallback LeaseState::check_descriptor(const CachedDescriptor& descriptor, int64_t now_ns) const {
  if (!running(now_ns)) return Fallback::kLease;
  if (descriptor.session != session_ && enforced(Safeguard::kSessionCheck)) {
    return Fallback::kNoDescriptor;
  }
  bool stale = retired(descriptor.offset, descriptor.generation);
  if (descriptor.large) {
    for (const protocol::Extent& extent : descriptor.large->extents) {
      stale |= retired(extent.offset, extent.generation);
    }
  }
  if (stale && enforced(Safeguard::kGenerationCheck)) return Fallback::kGeneration;
  if (now_ns >= descriptor.expires_ns && enforced(Safeguard::kTtlCheck)) return Fallback::kTtl;
  return Fallback::kNone;
}

bool LeaseState::retired(uint64_t offset, uint32_t generation) const {
  if (offset >> slab_shift_ >= retired_through_.size()) return true;
  const int64_t through = retired_through_[offset >> slab_shift_];
  // Generations wrap, so it is their difference that counts.
  return through >= 0 && static_cast<int32_t>(generation - static_cast<uint32_t>(through)) <= 0;
}

Fallback check_stamp(const CachedDescriptor& descriptor, const void* stamp) {
  const bool changed = std::memcmp(stamp, &descriptor.stamp, protocol::kStampBytes) != 0;
  return changed && enforced(Safeguard::kStampCheck) ? Fallback::kStamp : Fallback::kNone;
}

Fallback check_record(const CachedDescriptor& descriptor, std::string_view key,
                      const char* record) {
  if (check_stamp(descriptor, record) != Fallback::kNone) return Fallback::kStamp;
  const std::string_view stored_key(record + protocol::kRecordHeaderBytes, descriptor.key_bytes);
  return stored_key == key ? Fallback::kNone : Fallback::kChecksum;
}

}  // namespace stele::proxy
