// Everything that the fake devices of one process share.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <mutex>

#include "tests/fake_efa/engine.h"
#include "tests/fake_efa/objects.h"
#include "tests/fake_efa/segment.h"
#include "tests/fake_efa/stats.h"
#include "tests/fake_efa/sysfs.h"

namespace stele::fake_efa {

// Made at the first call that needs it, so a process that merely inherits the preload pays nothing.
// It is never destroyed, because libfabric closes its devices after static destructors have run.
// A forked child gets a host of its own and, as on hardware, may not use its parent's handles.
struct Host {
  static Host& get();

  std::mutex mutex;  // guards all below, and the objects of objects.h
  Sysfs sysfs;
  Gid gid;  // of device 0
  Segment& segment = create_segment(gid);
  Stats stats;
  std::array<Device, kMaxDevices> devices{};
  std::array<std::array<QueuePair*, kMaxQueuePairs>, kMaxDevices> queue_pairs{};
  uint32_t last_domain = 0;
  uint32_t last_region = 0;
  Engine engine{*this};
  Host* inherited = nullptr;  // keeps the parent's copy reachable for leak checkers
};

}  // namespace stele::fake_efa
