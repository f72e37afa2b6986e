// The WritePort of every fabric but `local`: tags, the rings' memory, the backlog behind a full
// send queue, each pair's one failure, and lingering.
#pragma once

#include <cstddef>
#include <memory>

#include "rdma/write_device.h"
#include "rdma/write_port.h"

namespace stele::rdma {

// Half of the tags, so that a free one is soon found and recurs late.
inline constexpr size_t kMaxDevicePairs = 1 << 15;

// Destroying the port waits for the pairs that linger.
std::unique_ptr<WritePort> make_device_port(std::unique_ptr<WriteDevice> device, size_t max_pairs);

}  // namespace stele::rdma
