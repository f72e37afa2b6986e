// The STELE_FAKE_EFA_* environment variables, which docs/fake-efa.md describes.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

namespace stele::fake_efa {

inline constexpr uint32_t kMaxDevices = 16;
// On each device.
inline constexpr uint32_t kMaxQueuePairs = 256;
inline constexpr uint32_t kMaxAddressHandles = 1024;

enum class Capabilities { kNoRead, kReadOnly, kFull };

struct Settings {
  // What the device and rdma-core can do between them.
  bool can_write() const { return capabilities == Capabilities::kFull && !old_rdma_core; }
  bool can_receive_unsolicited() const { return can_write() && unsolicited_receive; }

  std::optional<uint64_t> seed;  // if set, transfers are cut into pieces and reordered
  double fail_rate = 0;          // of reads
  double write_fail_rate = 0;
  double duplicate_rate = 0;
  uint64_t late_us = 1000;
  bool drop_writes = false;
  uint64_t delay_us = 0;
  uint32_t max_read_bytes = uint32_t{1} << 30;
  uint32_t queue_depth = 4096;
  uint32_t max_receives = 32768;  // in one queue, counting each as the most buffers it may have
  uint32_t max_completions = 32768;
  uint64_t memlock_bytes = std::numeric_limits<uint64_t>::max();
  Capabilities capabilities = Capabilities::kFull;
  bool old_rdma_core = false;
  uint32_t devices = 1;
  bool blackhole = false;
  uint64_t give_up_ms = 100;  // on a silent peer
  bool stopped_is_silent = false;
  uint32_t zone = 0;
  uint32_t max_queue_pairs = kMaxQueuePairs;
  uint32_t max_address_handles = kMaxAddressHandles;
  uint64_t max_pages = 24'000'000;
  uint64_t max_writable_pages = uint64_t{1} << 20;  // in one region
  uint64_t max_region_bytes = uint64_t{192} << 30;
  uint32_t max_batch = std::numeric_limits<uint32_t>::max();  // requests for one doorbell
  bool low_latency = true;
  bool notifications = true;
  bool unsolicited_receive = true;
  std::string host_path;
  std::string stats_path;

  // Ends the process if a variable has a bad value.
  static Settings from_environment();
};

}  // namespace stele::fake_efa
