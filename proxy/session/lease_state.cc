#include "proxy/session/lease_state.h"

#include <algorithm>
#include <bit>
#include <cassert>

#include "common/protocol/safeguards.h"

namespace stele::proxy {

using protocol::enforced;
using protocol::Safeguard;

void LeaseState::begin(uint32_t session, uint64_t arena_bytes, uint64_t slab_bytes) {
  assert(session != 0 && std::has_single_bit(slab_bytes));
  session_ = session;
  epoch_ = 0;
  ends_ns_ = 0;
  slab_shift_ = std::countr_zero(slab_bytes);
  retired_in_.assign(arena_bytes / slab_bytes, 0);
}

void LeaseState::end() {
  session_ = 0;
  ends_ns_ = 0;
}

void LeaseState::extend(int64_t sent_ns, int64_t granted_ns) {
  assert(session_ != 0);
  ends_ns_ = std::max(ends_ns_, sent_ns + granted_ns);
}

bool LeaseState::retire(uint32_t slab) {
  if (slab >= retired_in_.size() || epoch_ == UINT32_MAX) return false;
  retired_in_[slab] = ++epoch_;
  return true;
}

bool LeaseState::running(int64_t now_ns) const {
  return now_ns < ends_ns_ || (ends_ns_ != 0 && !enforced(Safeguard::kLeaseCheck));
}

Fallback LeaseState::check_descriptor(const CachedDescriptor& descriptor, int64_t now_ns) const {
  const Fallback lapse = check_descriptor_session(descriptor, now_ns);
  if (lapse != Fallback::kNone) return lapse;
  bool stale = retired_since(descriptor.offset, descriptor.epoch);
  if (descriptor.large) {
    for (const protocol::Extent& extent : descriptor.large->extents) {
      stale |= retired_since(extent.offset, descriptor.epoch);
    }
  }
  if (stale && enforced(Safeguard::kGenerationCheck)) return Fallback::kGeneration;
  if (descriptor.expires == CachedDescriptor::kNever) return Fallback::kNone;
  // Only the server says that a key has expired, since a running script may yet extend it.
  const int64_t now = descriptor.from_index ? clock_.latest_ms(now_ns) : now_ns;
  return now >= descriptor.expires && enforced(Safeguard::kTtlCheck) ? Fallback::kTtl
                                                                     : Fallback::kNone;
}

Fallback LeaseState::check_descriptor_session(const CachedDescriptor& descriptor,
                                              int64_t now_ns) const {
  if (!running(now_ns)) return Fallback::kLease;
  return descriptor.session != session_ && enforced(Safeguard::kSessionCheck)
             ? Fallback::kNoDescriptor
             : Fallback::kNone;
}

}  // namespace stele::proxy
