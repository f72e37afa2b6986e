// The production server and proxy, each on a simulated host, where they can be killed and started.
#pragma once

#include "tests/sim/fabric.h"
#include "tests/sim/outcome.h"

namespace stele::server {
class Server;
}

namespace stele::sim {

class Etcd;

class Machine {
 public:
  virtual ~Machine() = default;

  virtual void start() = 0;
  // Adds the process's counts to the tally.
  virtual void kill(Tally& tally) = 0;
  // By the running proxy, or of the running server's memory.
  virtual uint64_t one_sided_reads() const = 0;
  // For a server, and its successors.
  virtual void lift_maxmemory() {}
  // Null unless one is running.
  virtual server::Server* server() { return nullptr; }
};

std::string server_name(size_t index);

// With `etcd`, it joins that cluster.
std::unique_ptr<Machine> make_server(World& world, const Plan& plan, Fabric& fabric, Host& host,
                                     size_t index, Etcd* etcd = nullptr);
std::unique_ptr<Machine> make_proxy(World& world, const Plan& plan, Fabric& fabric, Host& host,
                                    size_t index);

}  // namespace stele::sim
