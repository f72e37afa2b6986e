#include "server/store/compactor.h"

namespace stele::server {

bool Compactor::has_work() {
  // A flushed record cannot be moved, and is about to die anyway.
  if (store_.disposer().holds_entries()) return false;
  if (victim_) return true;
  const bool urgent = arena_.short_of_slabs();
  if (!urgent && !arena_.mostly_dead()) return false;
  if (arena_.released_bytes() < search_at_released_bytes_) return false;

  // Emptying a fuller slab would copy more than three bytes for each byte won.
  const size_t quarter = arena_.slab_bytes() / 4;
  victim_ = Ref<Slab>(arena_.emptiest(urgent ? 3 * quarter : 2 * quarter));
  cursor_ = 0;
  if (!victim_) search_at_released_bytes_ = arena_.released_bytes() + quarter;
  return static_cast<bool>(victim_);
}

void Compactor::step(size_t budget_bytes) {
  assert(!store_.disposer().holds_entries());
  Slab& slab = *victim_;
  for (size_t spent = 0; slab.live_bytes > 0 && spent < budget_bytes;) {
    size_t bytes = 0;
    if (!slab.holders.empty()) {
      bytes = store_.move_pieces(*slab.holders.back()->owner, &slab, Claim::kCompact);
      moved_bytes_ += bytes;
    } else if (cursor_ < slab.used_bytes) {
      auto& entry = *reinterpret_cast<Entry*>(slab.base + cursor_);
      bytes = entry.footprint();
      cursor_ += bytes;
      if (entry.stamp() != protocol::kDeadStamp) {
        store_.relocate(entry, Claim::kCompact);
        moved_bytes_ += bytes;
      }
    }
    spent += bytes;
  }
  if (slab.live_bytes == 0) victim_ = {};
}

}  // namespace stele::server
