// The client's end of a RESP connection, which is dialled again whenever it is lost.
#pragma once

#include "common/net/channel.h"
#include "common/resp/reply_parser.h"
#include "tests/sim/host.h"

namespace stele::sim {

class Caller : net::Channel::Owner {
 public:
  Caller(World& world, const Plan& plan, Host& host, std::string callee);
  virtual ~Caller() = default;

  // Closes the connection, as if it were lost.
  void hang_up();

 protected:
  virtual void on_connected() = 0;
  virtual void on_reply(std::string reply) = 0;
  virtual void on_lost() = 0;
  virtual void on_unreachable() { act_in(plan_.lease_ns / 2); }
  // After act_in(), unless the connection was lost meanwhile.
  virtual void act() = 0;

  void act_in(int64_t delay_ns) { timer_->start(delay_ns); }
  void send(std::string_view bytes);

  World& world_;
  const Plan& plan_;
  std::string callee_;
  int64_t dial_timeout_ns_ = kSecond;

 private:
  void on_received(size_t bytes) override;
  void on_writable() override { send({}); }
  void on_input_end(std::string_view /*error*/) override { hang_up(); }

  void dial();

  Host& host_;
  net::Channel channel_{*this};
  std::unique_ptr<net::Timer> timer_;
  std::unique_ptr<net::Operation> dialing_;
};

}  // namespace stele::sim
