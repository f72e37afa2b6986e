// Holds a session and renews its lease, but acknowledges no retirement. The server must not let it
// pin a slab for good: no lease that it is granted may reach more than one lease past a retirement.
#pragma once

#include "common/protocol/messages.h"
#include "tests/sim/caller.h"
#include "tests/sim/checker/history.h"

namespace stele::sim {

class DeafProxy final : public Caller {
 public:
  using Caller::Caller;

 private:
  void on_connected() override {
    retired_ns_ = kNever;
    send("STELE ATTACH " + std::to_string(protocol::kProtocolVersion) + " simulated deaf\r\n");
  }

  void on_reply(std::string reply) override {
    if (reply[0] == '>') {
      retired_ns_ = std::min(retired_ns_, world_.now_ns());
      return;
    }
    const int64_t granted_ns = resp::ReplyReader(reply).integer().value_or(0) * kMicrosecond;
    const int64_t max_ns = plan_.lease_ns + protocol::margin_ns(plan_.lease_ns);
    if (granted_ns > 0 && asked_ns_ + granted_ns - max_ns > retired_ns_) {
      world_.fail("a lease was renewed past a retirement that was not acknowledged");
    }
    act_in(plan_.lease_ns / 3);
  }

  void on_lost() override {}

  void act() override {
    asked_ns_ = world_.now_ns();
    send("STELE RENEW \"\"\r\n");
  }

  int64_t asked_ns_ = 0;
  int64_t retired_ns_ = kNever;
};

}  // namespace stele::sim
