// Writes what stele-cluster would, but waits for nothing: it changes its mind while the servers are
// still at work on its last wish.
//
// It deals the slots in eight pieces, each of which is one move. No two groups of keys share one.
#pragma once

#include "tests/sim/etcd.h"

namespace stele::sim {

class Operator {
 public:
  // All must outlive it.
  Operator(World& world, const Plan& plan, Etcd& etcd)
      : plan_(plan), dice_(world.dice()), etcd_(etcd) {}

  void create();
  // By the primary of this epoch, and of so many more.
  void hand_over(size_t shard, int64_t later_epochs = 0);
  void drain(const std::string& server);
  // Gives a group's piece to another shard, which may be new, and returns that.
  std::optional<size_t> move();
  void retire_shard();
  // Its process must have ended.
  void forget(const std::string& server);

 private:
  void write(const cluster::Plan& wishes);

  const Plan& plan_;
  Dice& dice_;
  Etcd& etcd_;
};

uint16_t slot_of_group(size_t group);
size_t shard_of_group(const cluster::State& state, size_t group);

}  // namespace stele::sim
