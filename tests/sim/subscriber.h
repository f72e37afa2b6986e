// Listens to the messages of long scripts. To hear one is to learn that its script has taken
// effect, just as from its reply, so no read that starts afterwards may miss the script's writes.
#pragma once

#include "tests/sim/caller.h"
#include "tests/sim/workload.h"

namespace stele::sim {

class Subscriber final : public Caller {
 public:
  Subscriber(World& world, const Plan& plan, Host& host, Workload& workload, std::string callee)
      : Caller(world, plan, host, std::move(callee)), workload_(workload) {}

  uint64_t messages() const { return messages_; }

 private:
  void on_connected() override { act(); }
  void act() override { send("SUBSCRIBE " + std::string(kScriptChannel) + "\r\n"); }
  void on_lost() override {}

  void on_reply(std::string reply) override {
    if (reply[0] == '-') return act_in(40 * kMillisecond);
    resp::ReplyReader reader(reply);
    if (!reader.array() || reader.bulk() != "message") return;
    reader.bulk();
    workload_.note_message(reader.bulk().value());
    ++messages_;
  }

  Workload& workload_;
  uint64_t messages_ = 0;
};

}  // namespace stele::sim
