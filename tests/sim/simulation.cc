#include "tests/sim/simulation.h"

#include <algorithm>

#include "common/base/block.h"
#include "common/protocol/bucket.h"
#include "tests/sim/application.h"
#include "tests/sim/cluster_simulation.h"
#include "tests/sim/deaf_proxy.h"
#include "tests/sim/machines.h"
#include "tests/sim/network.h"
#include "tests/sim/subscriber.h"

namespace stele::sim {
namespace {

constexpr int64_t kServiceReturnsNs = 3 * kSecond;
// For anything that only has to happen in the end.
constexpr int64_t kTimeoutNs = 60 * kSecond;
static_assert((1 + kMaxDrift) / (1 - kMaxDrift) < 1 + 1.0 / protocol::kClockTolerance);

class Simulation {
 public:
  Simulation(const Plan& plan, Tally& tally);
  ~Simulation();

  Outcome run();

 private:
  struct Node {
    Host* host;
    std::unique_ptr<Machine> machine;
    bool up = true;
  };

  Host& add_host(const std::string& name, double clock_rate);
  bool may_send();
  void inject(Fault fault);
  void restart(Node& node, std::optional<size_t> server);
  void recover();

  Plan plan_;
  Tally& tally_;
  World world_{plan_.seed};
  Dice& dice_ = world_.dice();
  Network network_{world_, plan_};
  Fabric fabric_{world_, plan_, tally_};
  Workload workload_{world_, plan_, fabric_,
                     [this](size_t server) { return servers_[server].host->unix_us() / 1000; }};
  std::vector<std::unique_ptr<Host>> hosts_;
  std::vector<Node> servers_;
  std::vector<Node> proxies_;
  std::vector<std::unique_ptr<Application>> applications_;
  std::unique_ptr<DeafProxy> deaf_proxy_;
  std::unique_ptr<Subscriber> subscriber_;
  size_t commands_ = 0;
  bool ending_ = false;
};

const Plan* current_plan = nullptr;

Simulation::Simulation(const Plan& plan, Tally& tally) : plan_(plan), tally_(tally) {
  for (size_t i = 0; i < plan_.servers; ++i) {
    Host& host = add_host(server_name(i), any_clock_rate(dice_));
    servers_.push_back({&host, make_server(world_, plan_, fabric_, host, i)});
    servers_.back().machine->start();
  }
  for (size_t i = 0; i < plan_.proxies; ++i) {
    const double rate = plan_.sabotage == Sabotage::kSlowClocks ? 0.25 : any_clock_rate(dice_);
    Host& host = add_host("proxy" + std::to_string(i), rate);
    proxies_.push_back({&host, make_proxy(world_, plan_, fabric_, host, i)});
    proxies_.back().machine->start();
  }
  Host& host = add_host("clients", 1);
  for (size_t i = 0; i < plan_.clients; ++i) {
    std::optional<size_t> server;
    if (i >= plan_.proxies && dice_.one_in(3)) server = dice_.below(plan_.servers);
    const Node& callee = server ? servers_[*server] : proxies_[i % plan_.proxies];
    Application::Seat seat{callee.host->name(), server, [this] { return may_send(); }};
    applications_.push_back(
        std::make_unique<Application>(world_, plan_, host, workload_, std::move(seat)));
  }
  if (plan_.uses_rare_commands) {
    const Node& callee = dice_.one_in(3) ? servers_.back() : proxies_.back();
    subscriber_ = std::make_unique<Subscriber>(world_, plan_, host, workload_, callee.host->name());
  }
  if (plan_.has_deaf_proxy) {
    deaf_proxy_ = std::make_unique<DeafProxy>(world_, plan_, host, server_name(0));
  }
}

Simulation::~Simulation() {
  applications_.clear();
  subscriber_.reset();
  deaf_proxy_.reset();
  for (const Node& node : proxies_) node.machine->kill(tally_);
  for (const Node& node : servers_) node.machine->kill(tally_);
  world_.discard_events();
}

Outcome Simulation::run() {
  world_.await("the clients get on", kTimeoutNs * 10,
               [this] { return commands_ >= plan_.commands; });
  recover();
  ending_ = true;
  world_.await("every command is answered", kTimeoutNs, [this] {
    return std::none_of(applications_.begin(), applications_.end(),
                        [](const auto& application) { return application->waiting(); });
  });

  const auto was_let_down = [](const auto& application) { return application->let_down_ns() > 0; };
  if (plan_.writes && plan_.writes->undisturbed && std::ranges::any_of(applications_, was_let_down))
    world_.fail("a client was let down, though nothing had gone wrong");

  tally_["commands"] += commands_;
  if (subscriber_) tally_["messages heard"] += subscriber_->messages();
  return judge(plan_, workload_.take_histories(), world_.failure(), tally_);
}

Host& Simulation::add_host(const std::string& name, double clock_rate) {
  return *hosts_.emplace_back(std::make_unique<Host>(world_, network_, plan_, name, clock_rate));
}

bool Simulation::may_send() {
  if (ending_) return false;
  // Others run inside a preempted host's pause, which faults could otherwise prolong for ever.
  if (++commands_ > plan_.commands) return true;
  if (!plan_.faults.empty() && dice_.one_in(plan_.odds.fault)) {
    const Fault fault = plan_.faults[dice_.below(plan_.faults.size())];
    world_.after(dice_.delay(4 * plan_.latency_ns), [this, fault] { inject(fault); });
  }
  return true;
}

void Simulation::inject(Fault fault) {
  if (plan_.odds.fault == 0) return;
  ++tally_["faults"];
  const size_t server = dice_.below(servers_.size());
  Node& proxy = proxies_[dice_.below(proxies_.size())];
  const int64_t duration_ns = plan_.outage_ns(dice_);
  switch (fault) {
    case Fault::kHoldUpConnection:
      return network_.hold_up_a_connection();
    case Fault::kDropConnection:
      return network_.drop_a_connection();
    case Fault::kServerDropsProxy:
      return network_.drop_connections(*proxy.host, *servers_[server].host);
    case Fault::kCutOffProxy:
      proxy.host->cut_off_until_ns = world_.now_ns() + duration_ns;
      return;
    case Fault::kPauseProxy:
      return proxy.host->pause(duration_ns);
    case Fault::kPauseServer:
      return servers_[server].host->pause(duration_ns);
    case Fault::kRestartProxy:
      return restart(proxy, std::nullopt);
    case Fault::kRestartServerBehindPause:
      // The proxy wakes to find answers from a server that has since been replaced.
      proxy.host->pause(plan_.lease_ns + duration_ns);
      return world_.after(4 * plan_.latency_ns, [this] { inject(Fault::kRestartServer); });
    case Fault::kRestartServer:
      return restart(servers_[server], server);
  }
}

void Simulation::restart(Node& node, std::optional<size_t> server) {
  if (!node.up || node.host->interrupted()) return;
  ++tally_[server ? "server restarts" : "proxy restarts"];
  if (dice_.one_in(2)) network_.drop_connections_of(*node.host);
  node.up = false;
  node.machine->kill(tally_);
  const int64_t down_ns = dice_.one_in(3) ? plan_.outage_ns(dice_) : 1;
  if (server) {
    const int64_t quiet_ns =
        node.host->true_ns(plan_.lease_ns + protocol::margin_ns(plan_.lease_ns));
    workload_.note_loss(*server, world_.now_ns() + down_ns + quiet_ns);
  }
  world_.after(down_ns, [this, &node] {
    // The check of TTL takes a server and its successor to have the same clock.
    if (dice_.one_in(2) && !plan_.uses_deadlines) node.host->rewind_wall_clock();
    node.machine->start();
    node.up = true;
  });
}

void Simulation::recover() {
  const bool attaches_failed = std::exchange(plan_.odds, {}).failed_attach != 0;
  deaf_proxy_.reset();
  // Otherwise the clients that are served make a long history while the others wait.
  plan_.think_ns = std::max(plan_.think_ns, 10 * kMillisecond);
  const int64_t calmed_ns = world_.now_ns();
  world_.await("service is back", kServiceReturnsNs, [&] {
    return std::all_of(applications_.begin(), applications_.end(), [&](const auto& application) {
      return application->served_ns() > calmed_ns;
    });
  });
  // A full server may hold nothing to read, and the wait after a failed attachment would take far
  // more commands than the run itself.
  if (plan_.maxmemory != 0 || attaches_failed) return;
  for (const Node& proxy : proxies_) {
    const uint64_t before = proxy.machine->one_sided_reads();
    world_.await("one-sided reads are back", kTimeoutNs,
                 [&] { return proxy.machine->one_sided_reads() > before; });
  }
}

uint64_t hash_seed_for(const Plan& plan) {
  if (!plan.tags_collide) return plan.seed;
  const std::string a = key_name(plan, 0);
  const std::string b = key_name(plan, static_cast<uint32_t>(plan.groups()));
  const auto tag = [](std::string_view key, uint64_t seed) {
    return protocol::Slot::tag_of(hash_bytes(key, seed));
  };
  uint64_t seed = plan.seed << 20;
  while (tag(a, seed) != tag(b, seed)) ++seed;
  return seed;
}

}  // namespace

Outcome simulate(const Plan& plan, Tally& tally) {
  // Which buffers are pooled decides how much a read takes, so each run starts with none.
  Block::trim_pool();
  Block::trim_pool();
  seed_hash(hash_seed_for(plan));
  current_plan = &plan;
  return plan.cluster ? simulate_cluster(plan, tally) : Simulation(plan, tally).run();
}

}  // namespace stele::sim

// The places that ask are also good ones to be stopped at, such as between two stamps of an MSET.
bool stele::protocol::enforced(Safeguard safeguard) {
  if (sim::Processor* host = sim::World::current()->current_host()) host->maybe_preempt();
  return sim::current_plan->dropped != safeguard && sim::current_plan->also_dropped != safeguard;
}
