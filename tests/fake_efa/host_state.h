// Everything that the fake devices of one process share.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <mutex>

#include "tests/fake_efa/budget.h"
#include "tests/fake_efa/objects.h"
#include "tests/fake_efa/segment.h"
#include "tests/fake_efa/stats.h"
#include "tests/fake_efa/sysfs.h"

namespace stele::fake_efa {

struct HostState {
  QueuePairEntry& entry_of(const QueuePair& queue_pair) {
    return segment.queue_pairs.at(queue_pair.device).at(queue_pair.qp_base.qp_num);
  }

  std::mutex mutex;  // guards all below, and the objects of objects.h
  Sysfs sysfs;
  Gid gid;  // of device 0
  Segment& segment = create_segment(gid);
  Stats stats;
  Budget budget{Settings::from_environment().host_path};
  std::array<Device, kMaxDevices> devices{};
  std::array<std::array<QueuePair*, kMaxQueuePairs>, kMaxDevices> queue_pairs{};
  uint32_t last_domain = 0;
  uint32_t last_region = 0;
};

}  // namespace stele::fake_efa
