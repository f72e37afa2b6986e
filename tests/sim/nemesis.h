// Brings mishaps on a cluster. It knows the true records, so it can aim at a primary, and it can
// lie in wait for a swap. Whatever it does wears off by itself.
#pragma once

#include "tests/sim/deployment.h"
#include "tests/sim/operator.h"

namespace stele::sim {

class Nemesis {
 public:
  // All must outlive it.
  Nemesis(World& world, const Plan& plan, Network& network, Deployment& deployment,
          Operator& the_operator);

  // The cluster has been created.
  void strike(Mishap mishap);
  // It begins nothing more, not even the rest of a mishap.
  void rest();
  // Whether no host is paused or cut off any more.
  bool worn_off() const;
  bool forbids_writes() const { return world_.now_ns() < writes_resume_ns_; }
  // From everyone.
  void cut_off_etcd(int64_t duration_ns) { isolate(etcd_.host(), {}, duration_ns); }

 private:
  using Node = Deployment::Node;
  using Side = std::vector<Host*>;
  // A shard that has members, as it is now.
  struct Target {
    size_t shard;
    Node& primary;
    std::vector<Node*> replicas;
  };

  void strike_anywhere(Mishap mishap);
  void strike_at(const Target& target, Mishap mishap);
  void forget_primary(const Target& target);
  void freeze_primary(const Target& target);
  void strand_primary_long(const Target& target);
  void kill_primary_ahead(const Target& target);
  void isolate_at_join(const Target& target);
  void kill_at_handover(const Target& target);
  void move_at_first_reads(const Target& target);
  void delay_swap(const Target& target);
  void delay_drop(const Target& target);
  void kill_target_at_move();

  // If it can, one of a shard that has keys.
  std::optional<Target> choose_target();
  std::optional<Target> target_of(size_t shard);
  Host& any_host();
  Node& any_of(std::deque<Node>& nodes) { return nodes[dice_.below(nodes.size())]; }
  // Each proxy and client, or not.
  Side any_side();
  // Parts the host, and those on its side, from all the others.
  void isolate(Host& host, Side side, int64_t duration_ns);
  void deafen_first_proxy();
  void restart(Node& node);
  void later(int64_t delay_ns, std::function<void()> run);
  int64_t spell_ns() { return shape_.spell_ns(dice_); }
  // Long enough for a failover, and for the successor to have done something.
  int64_t long_spell_ns() { return dice_.between(3, 6) * shape_.promise_ns() / 2; }

  World& world_;
  const Plan& plan_;
  const ClusterPlan& shape_;
  Dice& dice_;
  Network& network_;
  Deployment& deployment_;
  Etcd& etcd_;
  Operator& operator_;
  int64_t writes_resume_ns_ = 0;
  bool resting_ = false;
};

}  // namespace stele::sim
