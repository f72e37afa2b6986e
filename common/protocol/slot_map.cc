#include "common/protocol/slot_map.h"

#include <algorithm>

namespace stele::protocol {

SlotMap::SlotMap(size_t servers) : claims_(servers), owners_(kSlotCount, kNobody) {}

bool SlotMap::claim(size_t server, const SlotSet& slots) {
  if (claims_[server] == slots) return false;
  claims_[server] = slots;
  find_owners();
  return true;
}

void SlotMap::assign(const Topology& topology) {
  claims_.clear();
  for (const Topology::Shard& shard : topology.shards) claims_.emplace_back(shard.slots);
  find_owners();
}

void SlotMap::find_owners() {
  std::fill(owners_.begin(), owners_.end(), kNobody);
  for (size_t i = 0; i < claims_.size(); ++i) {
    const SlotSet claimed = claims_[i].value_or(SlotSet());
    for (size_t slot = 0; slot < kSlotCount; ++slot) {
      if (!claimed[slot]) continue;
      owners_[slot] =
          static_cast<int16_t>(owners_[slot] == kNobody ? static_cast<int>(i) : kContested);
    }
  }
}

std::optional<size_t> SlotMap::unheard() const {
  const auto silent = std::find(claims_.begin(), claims_.end(), std::nullopt);
  if (silent == claims_.end()) return std::nullopt;
  return silent - claims_.begin();
}

SlotSet SlotMap::slots_of(int owner) const {
  SlotSet slots;
  for (size_t slot = 0; slot < kSlotCount; ++slot) slots[slot] = owners_[slot] == owner;
  return slots;
}

}  // namespace stele::protocol
