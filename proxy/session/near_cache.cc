#include "proxy/session/near_cache.h"

#include <cassert>

namespace stele::proxy {
namespace {

// A copy in use this recently is not displaced. Otherwise a working set just over the budget would
// push out each copy shortly before its next use.
constexpr int64_t kNearProtectedNs = 1'000'000'000;

size_t bytes_of(const NearCopy& copy) { return copy.key.size() + copy.value.size(); }

}  // namespace

void LargeValue::drop_copy() {
  if (cache_ != nullptr) cache_->drop(*this);
}

void LargeValue::on_unreferenced() {
  drop_copy();
  delete this;
}

bool NearCache::wants(LargeValue& large, size_t bytes, int64_t now_ns) {
  return std::exchange(large.read_before_, true) && make_room(bytes, now_ns);
}

void NearCache::keep(LargeValue& large, NearCopy copy, int64_t now_ns) {
  if (large.cache_ != nullptr || !make_room(bytes_of(copy), now_ns)) return;
  used_bytes_ += bytes_of(copy);
  assert(used_bytes_ <= budget_bytes_);
  large.copy_ = std::move(copy);
  large.used_ns_ = now_ns;
  large.cache_ = this;
  large.place_ = by_last_use_.insert(by_last_use_.end(), &large);
}

void NearCache::note_hit(LargeValue& large, int64_t now_ns) {
  if (large.cache_ == nullptr) return;
  large.used_ns_ = now_ns;
  by_last_use_.splice(by_last_use_.end(), by_last_use_, large.place_);
}

void NearCache::drop(LargeValue& large) {
  if (large.cache_ == nullptr) return;
  assert(large.cache_ == this && used_bytes_ >= bytes_of(large.copy_));
  used_bytes_ -= bytes_of(large.copy_);
  by_last_use_.erase(large.place_);
  large.copy_ = {};
  large.cache_ = nullptr;
}

bool NearCache::make_room(size_t bytes, int64_t now_ns) {
  if (bytes > budget_bytes_) return false;
  while (used_bytes_ + bytes > budget_bytes_) {
    LargeValue& oldest = *by_last_use_.front();
    if (now_ns - oldest.used_ns_ < kNearProtectedNs) return false;
    drop(oldest);
  }
  return true;
}

}  // namespace stele::proxy
