#include "server/cluster/choices.h"

#include <algorithm>

#include "common/protocol/safeguards.h"

namespace stele::server {
namespace {

using cluster::Member;
using cluster::ShardRecord;
using cluster::State;

// So much is done again if a move fails, and each costs the proxies a new session.
constexpr size_t kMaxSlotsPerMove = 2048;

size_t rank_in(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) - names.begin();
}

bool lists_name(const ShardRecord& record, std::string_view name) {
  return std::ranges::find(record.members, name, &Member::name) != record.members.end();
}

size_t lasting_members(const State& state, size_t shard) {
  return std::ranges::count_if(state.shards[shard].members,
                               [&](const Member& member) { return !state.drains(member.name); });
}

// Lower is better.
size_t spare_rank(const State& state, size_t shard, std::string_view name) {
  constexpr size_t kUnplanned = 2 * protocol::kMaxCopies;
  const std::vector<std::string>& planned = state.plan.shards[shard].servers;
  if (rank_in(planned, name) < planned.size()) return rank_in(planned, name);
  for (size_t other = 0; other < state.shards.size(); ++other) {
    const cluster::Plan::Shard& plan = state.plan.shards[other];
    if (rank_in(plan.servers, name) < plan.servers.size() && plan.slots.any() &&
        lasting_members(state, other) < state.parameters.copies) {
      return kUnplanned + 1;
    }
  }
  return kUnplanned;
}

}  // namespace

bool may_found(const State& state, size_t shard) {
  const auto is_dead = [&](const Member& member) { return state.is_dead(member); };
  const std::vector<Member>& members = state.shards[shard].members;
  return !is_obsolete(state, shard) &&
         (std::ranges::all_of(members, is_dead) ||
          (members.size() == 1 && !protocol::enforced(protocol::Safeguard::kRestartNeedsDeath)));
}

// The last members come first, since they may have snapshots of it.
size_t founding_rank(const State& state, size_t shard, std::string_view name) {
  std::vector<std::string> names;
  for (const Member& member : state.shards[shard].members) names.push_back(member.name);
  if (names.empty()) names = state.plan.shards[shard].servers;
  std::erase_if(names, [&](const std::string& other) { return state.server(other) == nullptr; });
  return rank_in(names, name);
}

std::optional<Member> choose_spare(const State& state, size_t shard,
                                   const std::function<bool(int64_t id)>& eligible) {
  const std::vector<Member>& members = state.shards[shard].members;
  const size_t copies = state.parameters.copies;
  if (members.size() > copies || lasting_members(state, shard) >= copies ||
      is_obsolete(state, shard))
    return std::nullopt;
  std::optional<Member> best;
  size_t best_rank = SIZE_MAX;
  for (const auto& [name, server] : state.servers) {
    const Member spare{name, server.revision, server.host_id, server.address};
    const auto shares_host = [&](const Member& member) {
      return member.host_id == spare.host_id && !state.drains(member.name);
    };
    // One that has restarted is left for its own shard, of which it may have the only snapshot.
    const auto lists_it = [&](const ShardRecord& record) { return lists_name(record, spare.name); };
    if (state.drains(name) || !eligible(spare.id) || std::ranges::any_of(members, shares_host) ||
        std::ranges::any_of(state.shards, lists_it)) {
      continue;
    }
    const size_t rank = spare_rank(state, shard, name);
    if (rank >= best_rank) continue;
    best = spare;
    best_rank = rank;
  }
  return best;
}

const Member* surplus_member(const State& state, size_t shard) {
  const std::vector<Member>& members = state.shards[shard].members;
  if (members.size() <= state.parameters.copies) return nullptr;
  const auto drained = std::find_if(members.begin() + 1, members.end(), [&](const Member& member) {
    return state.drains(member.name);
  });
  return drained != members.end() ? &*drained : nullptr;
}

bool must_hand_over(const State& state, size_t shard) {
  const ShardRecord& record = state.shards[shard];
  return record.epoch <= state.plan.shards[shard].hand_over_epoch ||
         state.drains(record.members.front().name);
}

std::vector<const Member*> successors(const State& state, size_t shard) {
  const std::vector<Member>& members = state.shards[shard].members;
  std::vector<const Member*> able;
  for (size_t i = 1; i < members.size(); ++i) {
    if (!state.drains(members[i].name) && !state.is_dead(members[i])) able.push_back(&members[i]);
  }
  std::ranges::stable_sort(able, {}, [&](const Member* member) {
    return rank_in(state.plan.shards[shard].servers, member->name);
  });
  return able;
}

std::vector<SlotMove> due_moves(const State& state, size_t shard) {
  const ShardRecord& source = state.shards[shard];
  std::vector<SlotMove> moves;
  if ((source.slots & ~state.plan.shards[shard].slots).none()) return moves;
  for (size_t target = 0; target < state.shards.size(); ++target) {
    protocol::SlotSet slots = source.slots & state.plan.shards[target].slots;
    // No key comes to have fewer copies by moving.
    const size_t copies = std::min(state.parameters.copies, source.members.size());
    if (target == shard || slots.none() || state.shards[target].members.size() < copies) continue;
    for (size_t slot = 0, taken = 0; slot < protocol::kSlotCount; ++slot) {
      if (slots[slot] && ++taken > kMaxSlotsPerMove) slots.reset(slot);
    }
    moves.push_back({target, slots});
  }
  return moves;
}

bool is_obsolete(const State& state, size_t shard) {
  return state.shards[shard].slots.none() && state.plan.shards[shard].slots.none();
}

ShardRecord led_by(ShardRecord record, int64_t id, bool handed_over) {
  const auto primary = std::ranges::find(record.members, id, &Member::id);
  std::rotate(record.members.begin(), primary, primary + 1);
  ++record.epoch;
  record.handed_over = handed_over;
  return record;
}

ShardRecord without(ShardRecord record, int64_t id) {
  std::erase_if(record.members, [id](const Member& member) { return member.id == id; });
  return record;
}

}  // namespace stele::server
