#include "rdma/write_ports.h"

#include "rdma/local/local.h"

namespace stele::rdma {

WritePorts open_write_ports(const Options& options, const WriteOptions& writes) {
  WritePorts ports;
  if (options.fabric != "auto" && options.fabric != "local") return ports;
  try {
    ports.best_first.push_back(local::open_write_port(writes.accepts, writes.max_pairs));
  } catch (const Error& error) {
    ports.obstacles.push_back(std::string("local: ") + error.what());
  }
  return ports;
}

}  // namespace stele::rdma
