// One thread's endpoint on one fabric, driven by its loop: polled while reads are in flight, slept
// on if they take long, and left alone when there are none.
#pragma once

#include <memory>

#include "common/net/loop.h"
#include "rdma/reader.h"

namespace stele::proxy {

class FabricPort {
 public:
  FabricPort(net::Loop& loop, std::unique_ptr<rdma::Endpoint> endpoint, int64_t read_timeout_ns);
  FabricPort(const FabricPort&) = delete;
  FabricPort& operator=(const FabricPort&) = delete;

  rdma::Endpoint& endpoint() { return *endpoint_; }
  rdma::Reader& reader() { return reader_; }

  // Reader::start(), with the polling that it needs.
  void start(rdma::Batch& batch);
  // Destroys the peer. Its batches time out.
  void disconnect(std::unique_ptr<rdma::Peer> peer);

 private:
  void poll();

  net::Loop& loop_;
  std::unique_ptr<rdma::Endpoint> endpoint_;
  rdma::Reader reader_;
  std::unique_ptr<net::Timer> timer_;
  std::unique_ptr<net::Operation> watch_;
  int empty_polls_ = 0;
};

}  // namespace stele::proxy
