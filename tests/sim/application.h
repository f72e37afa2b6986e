// A client that sends pipelines of the workload's commands, to a proxy or straight to a server.
#pragma once

#include <deque>

#include "tests/sim/caller.h"
#include "tests/sim/workload.h"

namespace stele::sim {

class Application : public Caller {
 public:
  struct Seat {
    std::string callee;
    std::optional<size_t> group;  // set if the callee is a server: the keys that it uses there
    // Both are asked before each command.
    std::function<bool()> may_send;
    std::function<bool()> may_write = [] { return true; };
  };

  Application(World& world, const Plan& plan, Host& host, Workload& workload, Seat seat);

  bool waiting() const { return !unanswered_.empty(); }
  // When a command was last answered with anything but an error.
  int64_t served_ns() const { return served_ns_; }
  // When one was last refused for want of a server, or left unanswered.
  int64_t let_down_ns() const { return let_down_ns_; }

 protected:
  void on_reply(std::string reply) override;
  void on_lost() override;
  void act() override;

 private:
  void on_connected() override;

  // Whether all that is missing is what it has withheld.
  bool awaits_own_turn() const;
  bool swaps(const Command& first, const Command& second) const;

  Workload& workload_;
  Seat seat_;
  uint64_t connection_ = 0;
  uint32_t db_ = 0;
  bool greeting_ = false;
  std::deque<Command> unanswered_;
  std::vector<std::string> replies_;  // to the first of those, so far
  std::string withheld_;              // the rest of the last of them, which watches a key
  int64_t served_ns_ = 0;
  int64_t let_down_ns_ = 0;
};

}  // namespace stele::sim
