#include "proxy/session/descriptor_cache.h"

#include <sys/mman.h>

#include <cassert>

#include "common/protocol/messages.h"

namespace stele::proxy {
namespace {

// A slot, its share of the index, and its place on the list of unused slots.
constexpr size_t kDescriptorCostBytes = sizeof(CachedDescriptor) + 24;

int64_t expiry_of(int64_t ttl_ms, int64_t requested_ns) {
  if (ttl_ms == protocol::kNoTtl) return CachedDescriptor::kNever;
  // A year is as good as for ever, and cannot overflow.
  const int64_t ttl_ns = std::min(ttl_ms, int64_t{365} * 86'400'000) * 1'000'000;
  // The server's clock may run faster than this one.
  return requested_ns + ttl_ns - ttl_ns / protocol::kClockTolerance;
}

}  // namespace

DescriptorCache::DescriptorCache(size_t budget_bytes) : budget_bytes_(budget_bytes) {
  slots_.reserve(budget_bytes / kDescriptorCostBytes);
  constexpr uintptr_t kPageBytes = 64 << 10;
  char* memory = reinterpret_cast<char*>(slots_.data());
  const size_t skip = -reinterpret_cast<uintptr_t>(memory) % kPageBytes;
  const size_t bytes = slots_.capacity() * sizeof(CachedDescriptor);
  if (bytes > 2 * kPageBytes) madvise(memory + skip, bytes - 2 * kPageBytes, MADV_HUGEPAGE);
}

CachedDescriptor DescriptorCache::from_grant(const protocol::Grant& grant, int db,
                                             std::string_view key, Asked asked) {
  const protocol::Descriptor& descriptor = grant.descriptor;
  const bool large = descriptor.value_bytes >= protocol::kLargeValueBytes || !grant.extents.empty();
  return {.key_hash = hash(db, key),
          .offset = descriptor.head.offset,
          .key_bytes = key.size(),
          .stamp = descriptor.stamp,
          .checksum = descriptor.checksum,
          .expires = expiry_of(descriptor.ttl_ms, asked.at_ns),
          .epoch = asked.epoch,
          .value_bytes = descriptor.value_bytes,
          .large = Ref<LargeValue>(large ? new LargeValue(grant.extents) : nullptr),
          .session = asked.session,
          .db = static_cast<uint8_t>(db),
          .refused = Fallback::kNone,
          .kind = protocol::RecordKind::kInline};
}

CachedDescriptor* DescriptorCache::put(const CachedDescriptor& descriptor) {
  assert(descriptor.session != 0);
  const size_t cost = cost_bytes(descriptor);
  if (CachedDescriptor* other = find(descriptor.key_hash)) {
    const bool usable = other->session == descriptor.session && other->refused == Fallback::kNone;
    if (usable && other->stamp > descriptor.stamp) return nullptr;
    if (cost == cost_bytes(*other)) {
      const uint8_t reported = other->reported;
      *other = descriptor;
      other->reported = reported;
      return other;
    }
    remove(*other);
  }
  if (cost > budget_bytes_) return nullptr;
  while (used_bytes_ + cost > budget_bytes_) evict_one();
  assert(!unused_.empty() || slots_.size() < slots_.capacity());
  if (unused_.empty()) unused_.push_back(&slots_.emplace_back());
  CachedDescriptor* slot = unused_.back();
  unused_.pop_back();
  *slot = descriptor;
  used_bytes_ += cost;
  index_.insert(descriptor.key_hash, slot);
  return slot;
}

void DescriptorCache::erase(uint64_t hash) {
  if (CachedDescriptor* descriptor = find(hash)) remove(*descriptor);
}

size_t DescriptorCache::cost_bytes(const CachedDescriptor& descriptor) {
  if (!descriptor.large) return kDescriptorCostBytes;
  return kDescriptorCostBytes + sizeof(LargeValue) +
         descriptor.large->extents.size() * sizeof(protocol::Extent);
}

void DescriptorCache::remove(CachedDescriptor& descriptor) {
  index_.erase(descriptor.key_hash, &descriptor);
  used_bytes_ -= cost_bytes(descriptor);
  descriptor = {};
  unused_.push_back(&descriptor);
}

void DescriptorCache::evict_one() {
  while (true) {
    hand_ = (hand_ + 1) % slots_.size();
    CachedDescriptor& descriptor = slots_[hand_];
    if (descriptor.session != 0 && !descriptor.read_lately) return remove(descriptor);
    descriptor.read_lately = false;
  }
}

}  // namespace stele::proxy
