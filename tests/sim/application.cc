#include "tests/sim/application.h"

namespace stele::sim {

Application::Application(World& world, const Plan& plan, Host& host, Workload& workload,
                         std::string callee, std::optional<size_t> server,
                         std::function<bool()> may_send)
    : Caller(world, plan, host, std::move(callee)),
      workload_(workload),
      server_(server),
      may_send_(std::move(may_send)) {}

void Application::on_connected() {
  connection_ = world_.dice().next() >> 32;
  db_ = 0;
  greeting_ = world_.dice().one_in(4);
  if (greeting_) send("HELLO 3\r\n");
  act();
}

void Application::on_reply(std::string reply) {
  if (std::exchange(greeting_, false)) return;
  if (unanswered_.empty()) return world_.fail("a reply that nobody asked for: " + reply);
  const bool refused = reply.starts_with("-ERR server ");
  if (reply[0] != '-') served_ns_ = world_.now_ns();
  replies_.push_back(std::move(reply));
  if (replies_.size() < unanswered_.front().replies()) return;
  workload_.end(unanswered_.front(), std::exchange(replies_, {}));
  unanswered_.pop_front();
  // An outage must not use up the run's commands.
  if (!waiting()) act_in(world_.dice().delay(refused ? 40 * kMillisecond : plan_.think_ns));
}

void Application::on_lost() {
  replies_.clear();
  for (const Command& command : std::exchange(unanswered_, {})) workload_.end(command, {});
}

void Application::act() {
  Dice& dice = world_.dice();
  std::vector<Command> batch;
  for (size_t left = 1 + dice.below(plan_.max_pipelined); left > 0 && may_send_(); --left) {
    batch.push_back(workload_.begin(connection_, db_, server_));
  }
  if (batch.size() >= 2 && swaps(batch[0], batch[1])) std::swap(batch[0], batch[1]);
  std::string bytes;
  for (Command& command : batch) {
    bytes += workload_.encode(command);
    unanswered_.push_back(std::move(command));
  }
  send(bytes);
  // Now and then more follows while the proxy is at work on this.
  if (!batch.empty() && unanswered_.size() < plan_.max_pipelined && dice.one_in(4)) {
    act_in(dice.delay(plan_.latency_ns));
  }
}

// The history keeps the order in which they were made.
bool Application::swaps(const Command& first, const Command& second) const {
  if (!first.is_plain(Verb::kGet)) return false;
  return (plan_.sabotage == Sabotage::kReadsSwapped && second.is_plain(Verb::kGet)) ||
         (plan_.sabotage == Sabotage::kWriteOvertakes && second.is_plain(Verb::kSet));
}

}  // namespace stele::sim
