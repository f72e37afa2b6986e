// One thread's endpoint on one fabric, driven by its loop: polled while reads are in flight, slept
// on if they take long, and left alone when there are none. Each server has a port on it, through
// which all its reads go, from one attachment to the next, and are counted against its quota.
#pragma once

#include <memory>

#include "common/net/loop.h"
#include "rdma/reader.h"

namespace stele::proxy {

class FabricDriver {
 public:
  FabricDriver(net::Loop& loop, std::unique_ptr<rdma::Endpoint> endpoint, int64_t read_timeout_ns,
               size_t servers);
  FabricDriver(const FabricDriver&) = delete;
  FabricDriver& operator=(const FabricDriver&) = delete;

  rdma::Endpoint& endpoint() { return *endpoint_; }
  rdma::Reader& reader() { return reader_; }

  // Reader::start(), with the polling that it needs.
  void start(rdma::Batch& batch, size_t server);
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

class FabricPort {
 public:
  // The driver must outlive it.
  FabricPort(FabricDriver& driver, size_t server) : driver_(driver), server_(server) {}

  rdma::Endpoint& endpoint() { return driver_.endpoint(); }
  rdma::Reader& reader() { return driver_.reader(); }

  void start(rdma::Batch& batch) { driver_.start(batch, server_); }
  void disconnect(std::unique_ptr<rdma::Peer> peer) { driver_.disconnect(std::move(peer)); }

 private:
  FabricDriver& driver_;
  size_t server_;
};

}  // namespace stele::proxy
