// Gives a cluster's log what the workload does not: every type of value, blocked clients, and so
// many keys that a copy takes several steps, while the index grows and shrinks under it.
//
// Its keys are in no history. The copies must agree on them in the end, and no element may come out
// of a list twice.
#pragma once

#include <set>

#include "tests/sim/caller.h"

namespace stele::sim {

class Scribbler final : public Caller {
 public:
  // What several have in common.
  struct Lists {
    uint64_t pushed = 0;
    std::set<std::string> popped;
  };

  // The callee is a proxy. `lists` and `ending` must outlive it; it stops once that is set.
  Scribbler(World& world, const Plan& plan, Host& host, std::string callee, Lists& lists,
            const bool& ending)
      : Caller(world, plan, host, std::move(callee)), lists_(lists), ending_(ending) {}

  bool waiting() const { return waiting_; }

 private:
  void on_connected() override { act(); }
  void on_reply(std::string reply) override;
  void on_lost() override { waiting_ = false; }
  void act() override;

  std::string any_command();
  std::string many_keys(const std::string& prefix);

  Lists& lists_;
  const bool& ending_;
  bool waiting_ = false;
};

}  // namespace stele::sim
