// stele-cluster's I/O: with etcd, and with the servers. Each call blocks, for a few seconds at
// most.
#pragma once

#include <memory>

#include "common/cluster/coordinator.h"
#include "common/net/asio_loop.h"
#include "tools/cluster/options.h"
#include "tools/cluster/view.h"

namespace stele::cluster::tool {

class Session {
 public:
  explicit Session(const Options& options);

  Outcome run(Transaction transaction);
  // Asks all the servers in the listing at once. Throws RecordError.
  View survey(const Listing& listing);
  void pause(int64_t delay_ns);
  int64_t now_ns() { return loop_->now_ns(); }

 private:
  bool prefers_tls_;
  std::unique_ptr<net::AsioLoop> loop_;
  std::unique_ptr<Coordinator> etcd_;
};

}  // namespace stele::cluster::tool
