// A write port, driven by its thread's loop: polled while there is traffic, and slept on otherwise.
#pragma once

#include <memory>

#include "common/net/loop.h"
#include "rdma/write_port.h"

namespace stele::rdma::stream {

class PortDriver {
 public:
  PortDriver(net::Loop& loop, std::unique_ptr<WritePort> port);
  PortDriver(const PortDriver&) = delete;
  PortDriver& operator=(const PortDriver&) = delete;

  WritePort& port() const { return *port_; }
  // After a call that may have given the port work.
  void poll_soon() { timer_->start(0); }

 private:
  void poll();

  std::unique_ptr<WritePort> port_;
  std::unique_ptr<net::Timer> timer_;
  std::unique_ptr<net::Operation> watch_;
  int polls_before_sleep_ = 0;
};

}  // namespace stele::rdma::stream
