// What the processes of one host have taken from each of its NICs.
//
// They keep count in one file, each in a row of its own. A row counts for as long as its process
// holds a lock on it, so what a killed process held is free again. Nobody waits for anybody: two
// that reach for the last of something at the same instant may both be refused.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/fake_efa/settings.h"

namespace stele::fake_efa {

enum class Resource { kQueuePairs, kAddressHandles, kPages };

// Not thread-safe. It lasts as long as its process.
class Budget {
 public:
  // With an empty path, the process has a host to itself.
  explicit Budget(const std::string& path);

  // False, with nothing taken, if the host would then hold more than `limit`.
  bool take(uint32_t device, Resource resource, uint64_t amount, uint64_t limit);
  void give_back(uint32_t device, Resource resource, uint64_t amount);

 private:
  static constexpr size_t kRows = 256;
  static constexpr size_t kResources = 3;
  using Row = std::array<std::array<std::atomic<uint64_t>, kResources>, kMaxDevices>;

  std::atomic<uint64_t>& cell(size_t row, uint32_t device, Resource resource) const;
  bool claim(size_t row) const;
  bool claimed_by_another(size_t row) const;

  int fd_;
  Row* rows_ = nullptr;
  size_t own_row_ = 0;
};

}  // namespace stele::fake_efa
