// A cluster's hosts: etcd's, the servers', the proxies' and the clients'. It is also the supervisor
// that starts a process again when it has ended, and never runs one name twice.
#pragma once

#include <deque>

#include "tests/sim/etcd.h"
#include "tests/sim/machines.h"

namespace stele::sim {

class Deployment {
 public:
  struct Node {
    Host* host;
    std::unique_ptr<Machine> machine;
    bool up = false;
    bool stopping = false;
  };

  // It starts the servers and the proxies. All must outlive it.
  Deployment(World& world, const Plan& plan, Network& network, Fabric& fabric, Tally& tally);
  Deployment(const Deployment&) = delete;
  Deployment& operator=(const Deployment&) = delete;
  ~Deployment();

  Host& add_host(const std::string& name, double clock_rate = 1);
  std::deque<Host>& hosts() { return hosts_; }
  // That of the proxies' clients, which is not among those: nothing befalls it.
  Host& clients_host() { return clients_host_; }
  Etcd& etcd() { return etcd_; }
  std::deque<Node>& servers() { return servers_; }
  std::deque<Node>& proxies() { return proxies_; }
  Node& server(std::string_view name);

  // Returns false if it is down already, or in the middle of something that cannot be unwound.
  // If `silently`, its peers are not told for a while.
  bool kill(Node& node, int64_t down_ns, bool silently);
  void stop(Node& server, int64_t down_ns);

  // The hosts of the clients that only read, and of their proxy.
  std::vector<Host*> readers;

 private:
  void start(Node& node);
  void reap(Node& server, int64_t down_ns);

  World& world_;
  const Plan& plan_;
  Network& network_;
  Tally& tally_;
  std::deque<Host> hosts_;
  Host clients_host_;
  Etcd etcd_;
  std::deque<Node> servers_;
  std::deque<Node> proxies_;
};

}  // namespace stele::sim
