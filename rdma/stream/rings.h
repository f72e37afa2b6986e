// One connection's rings on one port: the pair, its share of the budget, and the Duplex in it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rdma/stream/duplex.h"
#include "rdma/stream/hub.h"

namespace stele::rdma::stream {

class Rings final : RingPair::Handler {
 public:
  class Owner {
   public:
    // From the loop, after any of the pair's events, and after wake(). It may destroy the rings.
    virtual void on_news() = 0;

   protected:
    ~Owner() = default;
  };

  // Throws Error.
  Rings(Hub& hub, PortDriver& driver, WritePort::Role role, size_t ring_bytes, uint64_t key,
        Owner& owner);
  Rings(const Rings&) = delete;
  Rings& operator=(const Rings&) = delete;

  void set_owner(Owner& owner) { owner_ = &owner; }
  void wake() { news_->start(0); }

  const WritePort& port() const { return driver_.port(); }
  std::string offer() const { return pair_->offer(); }
  // Throws Error.
  void connect(std::string_view offer, std::string_view peer_ip);

  bool connected() const { return duplex_.has_value(); }
  Duplex& duplex() { return *duplex_; }
  // Posts the writes that are ready.
  void send();
  // Takes the signals that are waiting, without a turn of the loop.
  void catch_up();
  // Why nothing more can be sent; empty while it can.
  const std::string& failure() const { return failure_; }

 private:
  void on_readable();
  void on_connected() override;
  void on_arrival(uint16_t signal) override;
  void on_written(uint16_t signal) override;
  void on_failure(std::string_view why) override;

  Hub& hub_;
  PortDriver& driver_;
  Owner* owner_;
  std::unique_ptr<net::Timer> news_;
  Format format_;
  Hub::Claim claim_;
  std::unique_ptr<RingPair> pair_;
  std::unique_ptr<net::Operation> watch_;
  std::optional<Duplex> duplex_;
  std::string failure_;
  bool polling_ = false;
};

}  // namespace stele::rdma::stream
