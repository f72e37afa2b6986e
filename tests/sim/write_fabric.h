// Simulated writes, which do the worst that rdma/write_port.h allows. A write lands in pieces, in
// any order among others, and its signal and its completion each come in their own time. It may
// fail and land all the same, or land a second time just when its place has been filled again.
//
// It also holds its users to their side of that header.
#pragma once

#include "rdma/stream/setup.h"
#include "tests/sim/host.h"
#include "tests/sim/outcome.h"

namespace stele::sim {

struct RingEnd;

class WriteFabric {
 public:
  WriteFabric(World& world, const Plan& plan, Tally& tally);

  // For a process that is starting. Even if the plan has writes, some processes get no port.
  rdma::stream::Setup set_up(Host& host, bool is_server);

  // For ports.
  World& world;
  const Plan& plan;
  Tally& tally;
  std::vector<std::weak_ptr<RingEnd>> ends;  // an offer is an index
};

}  // namespace stele::sim
