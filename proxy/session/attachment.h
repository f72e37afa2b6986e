// The way to one server's arena over one fabric. It is not trusted with a client's read until a
// trial read has come back, because a fabric can be set up in full and still carry nothing.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>

#include "proxy/session/fabric_port.h"

namespace stele::proxy {

class Attachment final : rdma::Batch {
 public:
  // `settled` is called once, with an empty string on success. It may destroy the attachment.
  Attachment(net::Loop& loop, FabricPort& port, std::unique_ptr<rdma::Peer> peer,
             std::function<void(const std::string& error)> settled);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment();

  FabricPort& port() { return port_; }
  rdma::Peer& peer() { return *peer_; }

  // Notes how a batch went, and returns whether the way is still worth using.
  bool survives(const rdma::Batch& batch);

 private:
  void advance();
  void on_done() override;
  void settle(const std::string& error);

  net::Loop& loop_;
  FabricPort& port_;
  std::unique_ptr<rdma::Peer> peer_;
  std::function<void(const std::string&)> settled_;
  std::unique_ptr<net::Timer> timer_;
  int64_t deadline_ns_ = 0;
  std::array<char, 8> trial_bytes_{};
  int failures_in_a_row_ = 0;
};

}  // namespace stele::proxy
