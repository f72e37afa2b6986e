// A client that does without a proxy in a cluster. It stays with a server for as long as that
// answers, goes where MOVED says, and otherwise tries any server.
#pragma once

#include "tests/sim/application.h"
#include "tests/sim/machines.h"

namespace stele::sim {

class Roamer final : public Application {
 public:
  // Unless it only reads, it hangs up on a server that keeps it waiting.
  Roamer(World& world, const Plan& plan, Host& host, Workload& workload, Seat seat, bool only_reads)
      : Application(world, plan, host, workload, std::move(seat)),
        only_reads_(only_reads),
        patience_timer_(host.timer([this] {
          if (waiting()) hang_up();
        })) {
    dial_timeout_ns_ = plan.cluster->heartbeat_ns() + 16 * plan.latency_ns;
  }

 private:
  void act() override {
    if (!waiting() && !only_reads_) patience_timer_->start(plan_.cluster->writer_patience_ns);
    Application::act();
  }

  void on_reply(std::string reply) override {
    if (reply.starts_with("-CLUSTERDOWN")) next_ = any_server();
    if (reply.starts_with("-MOVED")) {
      const size_t host = reply.rfind(' ') + 1;
      next_ = reply.substr(host, reply.rfind(':') - host);
    }
    Application::on_reply(std::move(reply));
    if (!waiting() && !next_.empty()) hang_up();
  }

  void on_lost() override {
    Application::on_lost();
    callee_ = next_.empty() ? any_server() : std::exchange(next_, {});
  }

  void on_unreachable() override { hang_up(); }

  std::string any_server() { return server_name(world_.dice().below(plan_.servers)); }

  bool only_reads_;
  std::unique_ptr<net::Timer> patience_timer_;
  std::string next_;  // where it goes once it has all its replies
};

}  // namespace stele::sim
