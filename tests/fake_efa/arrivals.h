// The immediates that have reached a process, and that it has yet to turn into completions.
//
// It lies in that process's segment. Any peer adds to it and only the owner takes. Nobody waits for
// anybody, and a peer that is killed while adding costs one slot. All zeroes is the empty state.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/fake_efa/gid.h"

namespace stele::fake_efa {

struct Arrival {
  Gid from;
  uint32_t from_queue_pair;
  uint32_t to_device;
  uint32_t to_queue_pair;
  uint32_t incarnation;  // of that queue pair
  uint32_t bytes;
  uint32_t immediate;
};

class Arrivals {
 public:
  // Returns a slot, unless all are in use. The caller passes it to one of the next two.
  std::optional<uint32_t> reserve();
  void add(uint32_t slot, const Arrival& arrival);
  void release(uint32_t slot);

  // Oldest first.
  std::vector<Arrival> take_all();

 private:
  static constexpr uint32_t kSlots = 1 << 18;

  // A link is a slot's number plus one, or 0 for none.
  struct Slot {
    Arrival arrival;
    uint32_t older;
  };

  std::atomic<uint32_t> newest_;
  std::array<std::atomic<uint64_t>, kSlots / 64> in_use_;
  std::array<Slot, kSlots> slots_;
};

}  // namespace stele::fake_efa
