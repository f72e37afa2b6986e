// One thread's idle tunnels, kept so that a transaction does not cost a new connection.
#pragma once

#include <memory>
#include <vector>

#include "proxy/tunnel/tunnel.h"

namespace stele::proxy {

class TunnelPool {
 public:
  explicit TunnelPool(rdma::stream::RingSize rings) : rings_(rings) {}

  std::unique_ptr<Tunnel> take(Shard& shard, Waiter& waiter);
  // It must be settled, and have no state left.
  void give_back(std::unique_ptr<Tunnel> tunnel);
  // Closes some of the idle tunnels.
  void trim();

 private:
  rdma::stream::RingSize rings_;
  std::vector<std::vector<std::unique_ptr<Tunnel>>> idle_;  // for each shard, the oldest first
};

}  // namespace stele::proxy
