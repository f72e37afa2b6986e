// The counters behind STELE_FAKE_EFA_STATS: a text file that is mapped and updated in place.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/fake_efa/settings.h"

namespace stele::fake_efa {

// Not thread-safe.
class Stats {
 public:
  enum Counter : size_t {
    kReads,
    kReadBytes,
    kFailedReads,
    kDoorbells,
    kWrites,
    kWriteBytes,
    kFailedWrites,
    kWriteDoorbells,
    kDuplicateWrites,
    kReceiverNotReady,
    kSends,
    kAddressHandles,
    kRegisteredBytes,
    kRemotelyWritableBytes,
    kQueuePairs,
    kLowLatencyQueuePairs,
    kReadsOfDevice,  // plus the device's index
    kCounters = kReadsOfDevice + kMaxDevices,
  };

  // From now on the counters appear at `path`, in which %p stands for the process id.
  void publish(const std::string& path);

  void add(size_t counter, int64_t amount);
  uint64_t value(Counter counter) const { return values_.at(counter); }

 private:
  void print(size_t counter);

  std::array<uint64_t, kCounters> values_{};
  std::string path_;
  char* text_ = nullptr;
};

}  // namespace stele::fake_efa
