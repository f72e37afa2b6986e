#include "tests/sim/deployment.h"

#include "common/base/log.h"
#include "server/server.h"

namespace stele::sim {

Deployment::Deployment(World& world, const Plan& plan, Network& network, Fabric& fabric,
                       Tally& tally)
    : world_(world),
      plan_(plan),
      network_(network),
      tally_(tally),
      clients_host_(world, network, plan, "clients", 1),
      etcd_(world, plan, add_host("etcd"), tally) {
  Dice& dice = world.dice();
  // The one that the others are ahead of.
  etcd_.host().discipline_wall_clock(0);
  for (size_t i = 0; i < plan.servers; ++i) {
    const std::vector<double>& rates = plan.cluster->clock_rates;
    Host& host = add_host(server_name(i), i < rates.size() ? rates[i] : any_clock_rate(dice));
    host.discipline_wall_clock(plan.skew_ns() / 2 * dice.pick({0, 0, 1, 2, 2}));
    start(servers_.emplace_back(Node{&host, make_server(world, plan, fabric, host, i, &etcd_)}));
  }
  for (size_t i = 0; i < plan.proxies; ++i) {
    Host& host = add_host("proxy" + std::to_string(i), any_clock_rate(dice));
    start(proxies_.emplace_back(Node{&host, make_proxy(world, plan, fabric, host, i)}));
  }
}

Deployment::~Deployment() {
  for (const Node& node : proxies_) node.machine->kill(tally_);
  for (const Node& node : servers_) node.machine->kill(tally_);
  world_.discard_events();
}

Host& Deployment::add_host(const std::string& name, double clock_rate) {
  return hosts_.emplace_back(world_, network_, plan_, name, clock_rate);
}

Deployment::Node& Deployment::server(std::string_view name) {
  return *std::ranges::find(servers_, name, [](const Node& node) { return node.host->name(); });
}

bool Deployment::kill(Node& node, int64_t down_ns, bool silently) {
  if (!node.up || node.host->interrupted()) return false;
  log::debug("{} {}", node.host->name(), node.stopping ? "has stopped" : "is killed");
  ++tally_[node.machine->server() != nullptr ? "server restarts" : "proxy restarts"];
  if (silently) network_.drop_connections_of(*node.host);
  node.up = node.stopping = false;
  node.machine->kill(tally_);
  world_.after(down_ns, [this, &node] { start(node); });
  return true;
}

void Deployment::stop(Node& server, int64_t down_ns) {
  if (!server.up || std::exchange(server.stopping, true)) return;
  log::debug("{} is asked to stop", server.host->name());
  server.host->post([this, &server, down_ns] {
    server.machine->server()->on_shutdown = [this, &server, down_ns](const std::string& error) {
      error.empty() ? reap(server, down_ns) : world_.fail("a server gave up: " + error);
    };
    server.machine->server()->stop();
  });
}

void Deployment::start(Node& node) {
  log::debug("{} starts", node.host->name());
  node.machine->start();
  node.up = true;
  if (node.machine->server() == nullptr) return;
  node.machine->server()->on_shutdown = [this](const std::string& error) {
    world_.fail("a server stopped unasked: " + error);
  };
}

// The process is on the stack when it says that it has finished, and may be paused there.
void Deployment::reap(Node& server, int64_t down_ns) {
  world_.after(plan_.latency_ns, [this, &server, down_ns] {
    if (server.stopping && !kill(server, down_ns, /*silently=*/false)) reap(server, down_ns);
  });
}

}  // namespace stele::sim
