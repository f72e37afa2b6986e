// What selection knows about the back ends that need libfabric or rdma-core.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rdma/options.h"
#include "rdma/transport.h"
#include "rdma/write_device.h"

namespace stele::rdma {

// Half of the default memlock limit, which leaves room for the device's queues.
inline constexpr size_t kLandingBytes = size_t{4} << 20;
inline constexpr uint32_t kMaxQueueDepth = 1024;

// A NIC on which one fabric should work. Nothing is open yet, and opening may still throw Error.
struct Nic {
  std::string name;  // empty for tcp and shm
  std::function<std::unique_ptr<Exporter>(std::span<char> arena)> export_arena;
  std::function<std::unique_ptr<Endpoint>()> open_endpoint;
};
using Nics = std::vector<Nic>;

// Each returns at least one NIC, or throws Error to say why there is none.
Nics find_efa(const Options& options);  // efa-direct if libfabric has it, else efa
Nics find_efa_direct(const Options& options);
Nics find_srd(const Options& options);
// As find_srd(), but an endpoint pins no memory until it is first connected.
Nics find_spare_srd(const Options& options);
Nics find_verbs(const Options& options);
Nics find_tcp(const Options& options);
Nics find_shm(const Options& options);

// As Nic, for writes.
struct WriteNic {
  std::string name;
  std::function<std::unique_ptr<WriteDevice>(bool accepts, size_t max_pairs)> open;
};
using WriteNics = std::vector<WriteNic>;

// As those above, but the first returns none if only libfabric is in the way.
WriteNics find_efa_direct_writes(const Options& options);
WriteNics find_srd_writes(const Options& options);
WriteNics find_verbs_writes(const Options& options);
WriteNics find_tcp_writes(const Options& options);

}  // namespace stele::rdma
