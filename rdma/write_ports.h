// Turns the choices of --fabric and --fabric-writes into open write ports.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rdma/options.h"
#include "rdma/write_port.h"

namespace stele::rdma {

struct WriteOptions {
  bool devices = false;  // whether to open more than `local`
  bool accepts = false;  // a server's ports do; a proxy's only dial
  size_t max_pairs = 0;  // on each port. A device's queues may allow fewer
};

struct WritePorts {
  std::vector<std::unique_ptr<WritePort>> best_first;
  // For each fabric that was chosen and cannot write, or may not: its name, a colon, and why.
  std::vector<std::string> obstacles;
};

// Call it after export_arena() or open_endpoints(). It throws nothing, since TCP can carry all.
WritePorts open_write_ports(const Options& options, const WriteOptions& writes);

}  // namespace stele::rdma
