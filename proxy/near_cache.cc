#include "proxy/near_cache.h"

namespace stele::proxy {
namespace {

// A copy in use this recently is not displaced. Otherwise a working set just over the budget would
// push out each copy shortly before its next use.
constexpr int64_t kNearProtectedNs = 1'000'000'000;

}  // namespace

void Large::on_unreferenced() {
  if (cache_ != nullptr) cache_->drop(*this);
  delete this;
}

void NearCache::note_read(Large& large, const resp::Ref<resp::Block>& record, int64_t now_ns) {
  large.used_ns_ = now_ns;
  if (large.copy_) return by_last_use_.splice(by_last_use_.end(), by_last_use_, large.place_);
  if (!std::exchange(large.read_before_, true) || record->capacity() > budget_bytes_) return;

  while (used_bytes_ + record->capacity() > budget_bytes_) {
    Large& oldest = *by_last_use_.front();
    if (now_ns - oldest.used_ns_ < kNearProtectedNs) return;
    drop(oldest);
  }
  used_bytes_ += record->capacity();
  large.copy_ = record;
  large.cache_ = this;
  large.place_ = by_last_use_.insert(by_last_use_.end(), &large);
}

void NearCache::drop(Large& large) {
  if (!large.copy_) return;
  used_bytes_ -= large.copy_->capacity();
  by_last_use_.erase(large.place_);
  large.copy_ = {};
  large.cache_ = nullptr;
}

}  // namespace stele::proxy
