// Simulated TCP. Bytes arrive in order, late and in any pieces; buffers fill; and a connection can
// be held up, or lost with each end finding out in its own time.
#pragma once

#include <map>

#include "tests/sim/host.h"

namespace stele::sim {

struct Wire;

class Network final : public Dialer {
 public:
  Network(World& world, const Plan& plan) : world_(world), plan_(plan) {}

  void add(Host& host) override { hosts_[host.name()] = &host; }
  std::unique_ptr<net::Operation> dial(Host& from, const std::string& to, int64_t timeout_ns,
                                       net::Loop::Connected done) override;

  void hold_up_a_connection();
  void drop_a_connection();
  // `to` finds out at once, and `from` late.
  void drop_connections(const Host& from, const Host& to);
  // The host has lost power, so nothing tells its peers for a while.
  void drop_connections_of(const Host& host);

 private:
  // Null if it is refused.
  std::unique_ptr<net::Stream> join(Host& from, Host& to);
  std::shared_ptr<Wire> any_wire();

  World& world_;
  const Plan& plan_;
  std::map<std::string, Host*> hosts_;
  std::vector<std::shared_ptr<Wire>> wires_;
};

}  // namespace stele::sim
