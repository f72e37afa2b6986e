// The STELE_FAKE_EFA_* environment variables, which docs/fake-efa.md describes.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

namespace stele::fake_efa {

inline constexpr uint32_t kMaxDevices = 16;

enum class Capabilities { kNoRead, kReadOnly, kFull };

struct Settings {
  std::optional<uint64_t> seed;  // if set, reads are cut into pieces and reordered
  double fail_rate = 0;
  uint64_t delay_us = 0;
  uint32_t max_read_bytes = uint32_t{1} << 30;
  uint32_t queue_depth = 4096;
  uint64_t memlock_bytes = std::numeric_limits<uint64_t>::max();
  Capabilities capabilities = Capabilities::kFull;
  uint32_t devices = 1;
  bool blackhole = false;
  std::string stats_path;

  // Ends the process if a variable has a bad value.
  static Settings from_environment();
};

}  // namespace stele::fake_efa
