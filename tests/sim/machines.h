// The production server and proxy, each on a simulated host, where they can be killed and started.
#pragma once

#include <map>

#include "tests/sim/fabric.h"

namespace stele::sim {

// What happened in a run, by name: evidence that the faults bit and the fast path was taken.
using Tally = std::map<std::string, uint64_t>;

class Machine {
 public:
  virtual ~Machine() = default;

  virtual void start() = 0;
  // Adds the process's counts to the tally.
  virtual void kill(Tally& tally) = 0;
  // By the running process; zero for a server.
  virtual uint64_t one_sided_reads() const { return 0; }
};

std::string server_name(size_t index);

std::unique_ptr<Machine> make_server(World& world, const Plan& plan, Fabric& fabric, Host& host,
                                     size_t index);
std::unique_ptr<Machine> make_proxy(World& world, const Plan& plan, Fabric& fabric, Host& host,
                                    size_t index);

}  // namespace stele::sim
