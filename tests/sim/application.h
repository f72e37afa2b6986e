// A client that sends pipelines of the workload's commands, to a proxy or straight to a server.
#pragma once

#include <deque>

#include "tests/sim/caller.h"
#include "tests/sim/workload.h"

namespace stele::sim {

class Application final : public Caller {
 public:
  // `may_send` is asked before each command. `server` is set if the callee is one.
  Application(World& world, const Plan& plan, Host& host, Workload& workload, std::string callee,
              std::optional<size_t> server, std::function<bool()> may_send);

  bool waiting() const { return !unanswered_.empty(); }
  // When a command was last answered with anything but an error.
  int64_t served_ns() const { return served_ns_; }

 private:
  void on_connected() override;
  void on_reply(std::string reply) override;
  void on_lost() override;
  void act() override;

  bool swaps(const Command& first, const Command& second) const;

  Workload& workload_;
  std::optional<size_t> server_;
  std::function<bool()> may_send_;
  uint64_t connection_ = 0;
  uint32_t db_ = 0;
  bool greeting_ = false;
  std::deque<Command> unanswered_;
  std::vector<std::string> replies_;  // to the first of those, so far
  int64_t served_ns_ = 0;
};

}  // namespace stele::sim
