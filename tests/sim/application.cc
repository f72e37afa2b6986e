#include "tests/sim/application.h"

namespace stele::sim {
namespace {

constexpr size_t kMaxStreamed = 8;

}  // namespace

Application::Application(World& world, const Plan& plan, Host& host, Workload& workload, Seat seat)
    : Caller(world, plan, host, seat.callee), workload_(workload), seat_(std::move(seat)) {}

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
  if (refused || reply.starts_with("-CLUSTERDOWN") || reply.starts_with("-MOVED"))
    let_down_ns_ = world_.now_ns();
  replies_.push_back(std::move(reply));
  if (awaits_own_turn()) act_in(world_.dice().delay(plan_.think_ns));
  if (replies_.size() < unanswered_.front().replies()) return;
  workload_.end(unanswered_.front(), std::exchange(replies_, {}));
  unanswered_.pop_front();
  // An outage must not use up the run's commands.
  if (!waiting()) act_in(world_.dice().delay(refused ? 40 * kMillisecond : plan_.think_ns));
}

void Application::on_lost() {
  let_down_ns_ = world_.now_ns();
  // A transaction that was never sent has not run.
  if (!std::exchange(withheld_, {}).empty()) unanswered_.pop_back();
  replies_.clear();
  for (const Command& command : std::exchange(unanswered_, {})) workload_.end(command, {});
}

void Application::act() {
  if (awaits_own_turn()) return send(std::exchange(withheld_, {}));
  if (!withheld_.empty()) return;
  Dice& dice = world_.dice();
  std::vector<Command> batch;
  for (size_t left = 1 + dice.below(plan_.max_pipelined); left > 0 && seat_.may_send(); --left) {
    batch.push_back(workload_.begin(connection_, db_, seat_.group, seat_.may_write()));
    if (batch.back().form == Command::Form::kWatched) break;
  }
  if (batch.size() >= 2 && swaps(batch[0], batch[1])) std::swap(batch[0], batch[1]);
  std::string bytes;
  for (Command& command : batch) {
    Requests requests = workload_.encode(command);
    bytes += requests.now;
    withheld_ = std::move(requests.later);
    unanswered_.push_back(std::move(command));
  }
  send(bytes);
  if (plan_.cluster && plan_.cluster->streams && !batch.empty() &&
      unanswered_.size() < kMaxStreamed)
    return act_in(dice.delay(plan_.think_ns));
  // Now and then more follows while the proxy is at work on this.
  if (!batch.empty() && unanswered_.size() < plan_.max_pipelined && dice.one_in(4)) {
    act_in(dice.delay(plan_.latency_ns));
  }
}

bool Application::awaits_own_turn() const {
  return !withheld_.empty() && unanswered_.size() == 1 && replies_.size() == Command::kWatchReplies;
}

// The history keeps the order in which they were made.
bool Application::swaps(const Command& first, const Command& second) const {
  if (!first.is_plain(Verb::kGet)) return false;
  return (plan_.sabotage == Sabotage::kReadsSwapped && second.is_plain(Verb::kGet)) ||
         (plan_.sabotage == Sabotage::kWriteOvertakes && second.is_plain(Verb::kSet));
}

}  // namespace stele::sim
