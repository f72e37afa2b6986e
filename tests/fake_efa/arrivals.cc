#include "tests/fake_efa/arrivals.h"

#include <algorithm>
#include <bit>

namespace stele::fake_efa {

// The lowest free slot, so that a process whose device keeps up touches one page of them.
std::optional<uint32_t> Arrivals::reserve() {
  for (uint32_t word = 0; word < kSlots / 64; ++word) {
    std::atomic<uint64_t>& bits = in_use_[word];
    for (uint64_t seen = bits; seen != ~uint64_t{0};) {
      const auto bit = static_cast<uint32_t>(std::countr_one(seen));
      if (bits.compare_exchange_weak(seen, seen | uint64_t{1} << bit)) return word * 64 + bit;
    }
  }
  return std::nullopt;
}

void Arrivals::add(uint32_t slot, const Arrival& arrival) {
  Slot& entry = slots_.at(slot);
  entry.arrival = arrival;
  uint32_t older = newest_;
  do {
    entry.older = older;
  } while (!newest_.compare_exchange_weak(older, slot + 1));
}

void Arrivals::release(uint32_t slot) { in_use_.at(slot / 64) &= ~(uint64_t{1} << slot % 64); }

std::vector<Arrival> Arrivals::take_all() {
  std::vector<Arrival> taken;
  for (uint32_t link = newest_.exchange(0); link != 0;) {
    const uint32_t slot = link - 1;
    taken.push_back(slots_.at(slot).arrival);
    link = slots_.at(slot).older;
    release(slot);
  }
  std::reverse(taken.begin(), taken.end());
  return taken;
}

}  // namespace stele::fake_efa
