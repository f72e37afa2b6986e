// Simulated TCP. Bytes arrive in order, late and in any pieces; buffers fill; and a connection can
// be held up, or lost with each end finding out in its own time. Any two hosts can be parted, in
// one direction or in both.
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

  // What `from` sends to `to` waits for so long, and neither can dial the other.
  void cut(Host& from, const Host& to, int64_t duration_ns);
  void part(Host& a, Host& b, int64_t duration_ns);
  // Until when what `from` sends to `to` waits; in the past if it does not.
  static int64_t cut_until_ns(const Host& from, const Host& to);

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
