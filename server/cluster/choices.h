// What the records and the operator's plan ask of a server. None of it bears on safety, but for
// may_found(). No I/O.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/cluster/state.h"

namespace stele::server {

// Whether the shard needs a first member: it has none that may be alive, and is of use.
bool may_found(const cluster::State& state, size_t shard);
// How many spares have a better claim to that.
size_t founding_rank(const cluster::State& state, size_t shard, std::string_view name);

// The best spare for a shard that is short of a copy, among those that pass the test.
std::optional<cluster::Member> choose_spare(const cluster::State& state, size_t shard,
                                            const std::function<bool(int64_t id)>& eligible);
// A drained replica that the shard can do without, or null.
const cluster::Member* surplus_member(const cluster::State& state, size_t shard);

bool must_hand_over(const cluster::State& state, size_t shard);
// The replicas that may take over, best first.
std::vector<const cluster::Member*> successors(const cluster::State& state, size_t shard);

struct SlotMove {
  size_t target;
  protocol::SlotSet slots;
};
// One for each shard that should have slots of this one, and can take them now.
std::vector<SlotMove> due_moves(const cluster::State& state, size_t shard);
bool is_obsolete(const cluster::State& state, size_t shard);

// The record once that member is the primary of a new epoch.
cluster::ShardRecord led_by(cluster::ShardRecord record, int64_t id, bool handed_over);
cluster::ShardRecord without(cluster::ShardRecord record, int64_t id);

}  // namespace stele::server
