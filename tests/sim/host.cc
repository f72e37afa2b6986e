#include "tests/sim/host.h"

#include <cmath>

namespace stele::sim {
namespace {

constexpr int64_t kFirstUnixUs = 1'700'000'000'000'000;

class HostHandle final : public net::Timer, public net::Operation {
 public:
  HostHandle(World& world, Host& host, std::function<void()> run)
      : world_(world), host_(host), task_(world.make_task(&host, std::move(run))) {}
  ~HostHandle() override { ++task_->version; }

  void start(int64_t delay_ns) override {
    cancel();
    world_.schedule(task_, world_.now_ns() + host_.true_ns(std::max<int64_t>(delay_ns, 0)));
  }
  void cancel() override { ++task_->version; }
  const std::shared_ptr<Task>& task() const { return task_; }

 private:
  World& world_;
  const Host& host_;
  std::shared_ptr<Task> task_;
};

}  // namespace

Host::Host(World& world, Dialer& network, const Plan& plan, std::string name, double clock_rate)
    : world_(world),
      network_(network),
      plan_(plan),
      name_(std::move(name)),
      clock_rate_(clock_rate),
      boot_ns_(world.dice().between(kSecond, 1000 * kSecond)),
      wall_origin_ns_(boot_ns_) {
  network.add(*this);
}

int64_t Host::now_ns() {
  const int64_t before_ns = own_ns();
  maybe_preempt();
  // The pause may have come just before the clock was read, or just after.
  return before_ns % 2 == 0 ? before_ns : own_ns();
}

int64_t Host::unix_us() {
  const int64_t wall_ns =
      wall_ahead_ns_ ? world_.now_ns() + *wall_ahead_ns_ : own_ns() - wall_origin_ns_;
  return kFirstUnixUs + wall_ns / kMicrosecond;
}

std::unique_ptr<net::Timer> Host::timer(std::function<void()> fired) {
  return std::make_unique<HostHandle>(world_, *this, std::move(fired));
}

std::unique_ptr<net::Operation> Host::connect(const net::Address& to, int64_t timeout_ns,
                                              Connected done) {
  return network_.dial(*this, to.host, timeout_ns, std::move(done));
}

std::unique_ptr<net::Operation> Host::watch(int fd, std::function<void()> readable) {
  auto handle = std::make_unique<HostHandle>(world_, *this, std::move(readable));
  watchers_[fd] = handle->task();
  return handle;
}

void Host::post(std::function<void()> task) {
  const auto run = [this, task = std::move(task), process = process_] {
    if (process == process_) task();
  };
  world_.schedule(world_.make_task(this, run), world_.now_ns());
}

void Host::poll() {
  // The host that is paused further up the stack must not be run again.
  if (world_.inside_a_pause() || polling_) return;
  Dice& dice = world_.dice();
  const int64_t until_ns =
      world_.now_ns() + (dice.one_in(8) ? plan_.outage_ns(dice) : dice.delay(8 * plan_.latency_ns));
  polling_ = true;
  while (world_.step(until_ns)) {
  }
  polling_ = false;
}

int64_t Host::true_ns(int64_t own_ns) const {
  return static_cast<int64_t>(std::ceil(static_cast<double>(own_ns) / clock_rate_));
}

void Host::pause(int64_t duration_ns) {
  paused_until_ns_ = std::max(paused_until_ns_, world_.now_ns() + duration_ns);
}

void Host::maybe_preempt() {
  if (world_.current_host() != this || world_.inside_a_pause()) return;
  Dice& dice = world_.dice();
  if (!dice.one_in(plan_.odds.preemption)) return;
  pause(dice.one_in(8) ? plan_.outage_ns(dice) : dice.delay(4 * plan_.latency_ns));
  preempted_ = true;
  world_.run_others();
  preempted_ = false;
}

void Host::make_readable(int fd) {
  const auto found = watchers_.find(fd);
  if (found == watchers_.end()) return;
  // The queue of events may still hold the task of a watch that has ended.
  auto task = found->second.lock();
  if (task && task->version == 0) world_.schedule(std::move(task), world_.now_ns());
}

void Host::kill_process(const std::function<void()>& destroy) {
  ++process_;
  accept = nullptr;
  paused_until_ns_ = -1;
  watchers_.clear();
  being_killed_ = true;
  destroy();
  being_killed_ = false;
}

int64_t Host::own_ns() const {
  return boot_ns_ + static_cast<int64_t>(static_cast<double>(world_.now_ns()) * clock_rate_);
}

}  // namespace stele::sim
