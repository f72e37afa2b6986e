// A simulated fabric that does the worst that rdma/transport.h allows. A read samples its words at
// different moments and in any order; completes late, never, or with a success that wrote nothing;
// and goes on working for a while after the server has died.
#pragma once

#include "rdma/transport.h"
#include "tests/sim/host.h"
#include "tests/sim/write_fabric.h"

namespace stele::sim {

// One server process's arena.
struct Memory {
  std::vector<char> bytes;
  int64_t unreadable_from_ns;
  mutable uint64_t reads = 0;
};

class Fabric {
 public:
  Fabric(World& world, const Plan& plan, Tally& tally)
      : world_(world), plan_(plan), writes_(world, plan, tally) {}

  // The memory lasts as long as the fabric.
  Memory& add_memory(size_t bytes);
  std::unique_ptr<rdma::Exporter> make_exporter(const Memory& memory) const;
  std::unique_ptr<rdma::Endpoint> make_endpoint(Host& host);
  WriteFabric& writes() { return writes_; }

  // A bucket that was read lately, or the stamp, header and key of a record; empty if there is
  // none.
  std::string_view a_pattern(Dice& dice) const;

  // For endpoints.
  const Memory& memory_for(std::string_view ticket) const {
    return *memories_.at(std::stoul(std::string(ticket)));
  }
  void note_read(std::string_view bytes);

 private:
  World& world_;
  const Plan& plan_;
  WriteFabric writes_;
  std::vector<std::unique_ptr<Memory>> memories_;
  std::vector<std::string> patterns_;  // the latest last
};

}  // namespace stele::sim
