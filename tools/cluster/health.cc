#include "tools/cluster/health.h"

#include <fmt/core.h>

#include <algorithm>

namespace stele::cluster::tool {
namespace {

std::string why_down(const View& view, const Member& member) {
  const Status& status = view.status(member.name);
  if (view.state.server(member.name) != nullptr &&
      (view.state.is_dead(member) || status.answered())) {
    return fmt::format("{} has started afresh", member.name);
  }
  return fmt::format("{} does not answer ({})", member.name, status.why_not);
}

void complain(Health& health, Health::Level level, std::string problem) {
  if (problem.empty()) return;
  health.level = std::max(health.level, level);
  health.problems.push_back(std::move(problem));
}

void assess_shard(const View& view, size_t shard, Health& health) {
  const ShardRecord& record = view.state.shards[shard];
  if (record.slots.none() && !view.is_planned(shard)) return;
  complain(health, record.slots.any() ? Health::Level::kDown : Health::Level::kDegraded,
           why_not_serving(view, shard));
  for (size_t i = 1; i < record.members.size(); ++i) {
    if (view.is_up(record.members[i])) continue;
    complain(health, Health::Level::kDegraded,
             fmt::format("shard {}'s replica {}", shard, why_down(view, record.members[i])));
  }
  if (!view.serves(shard)) return;
  const auto up = std::ranges::count_if(record.members, [&](auto& it) { return view.is_up(it); });
  if (std::string shortage = why_short(view, shard);
      static_cast<size_t>(up) < view.state.parameters.copies) {
    complain(health, Health::Level::kDegraded, std::move(shortage));
  } else if (!shortage.empty()) {
    health.notes.push_back(std::move(shortage));
  }
  const bool has_work = !why_short(view, shard).empty() ||
                        (record.slots & ~view.state.plan.shards[shard].slots).any();
  if (std::string failure = last_failure(view, shard); has_work && !failure.empty()) {
    health.notes.push_back(std::move(failure));
  }
}

}  // namespace

std::string why_not_serving(const View& view, size_t shard) {
  if (view.serves(shard)) return "";
  const std::vector<Member>& members = view.state.shards[shard].members;
  std::string cause;
  if (std::ranges::all_of(members, [&](const Member& it) { return view.state.is_dead(it); })) {
    cause = view.spares().empty() ? "it has no member, and needs a spare"
                                  : "it has no member, and waits for a spare to start it";
  } else if (const Member& primary = members.front(); !view.is_up(primary)) {
    cause = "its primary " + why_down(view, primary);
    if (std::ranges::none_of(members, [&](const Member& it) { return view.is_up(it); })) {
      cause += ", and no replica can take over";
    }
  } else if (const Status& status = view.status(primary.name); status.task == "loading") {
    cause = fmt::format("{} is loading its snapshot ({} keys so far)", primary.name, status.keys);
  } else if (status.reaches_etcd && status.task != "none") {
    cause = fmt::format("its primary {} is {}", primary.name, status.task);
  } else {
    cause = fmt::format("its primary {} {}", primary.name,
                        status.reaches_etcd ? "is not ready yet" : "cannot reach etcd");
  }
  return fmt::format("shard {} is not serving: {}", shard, cause);
}

std::string why_short(const View& view, size_t shard) {
  const std::vector<Member> members = view.lasting_members(shard);
  const size_t copies = view.state.parameters.copies;
  if (members.size() >= copies || !view.serves(shard)) return "";
  const bool draining = std::ranges::any_of(view.state.shards[shard].members,
                                            [&](auto& it) { return view.state.drains(it.name); });
  const std::string start = fmt::format("shard {} has {} of {}{}", shard, members.size(),
                                        counted(copies, "copy", "copies"),
                                        draining ? " besides what is being drained" : "");
  if (const std::string joiner = view.joiner(shard); !joiner.empty()) {
    return fmt::format("{}, and is being copied to {} ({} keys so far)", start, joiner,
                       view.status(view.state.shards[shard].members.front().name).task_keys);
  }
  if (view.has_spare_beside(members)) return start + ", and waits for a spare to join";
  std::vector<std::string> hosts;
  for (const Member& member : members) hosts.push_back(member.host_id);
  return start + ", and needs a spare" +
         (hosts.empty() ? "" : " on a host other than " + joined(hosts, " and "));
}

std::string last_failure(const View& view, size_t shard) {
  const std::vector<Member>& members = view.state.shards[shard].members;
  if (members.empty()) return "";
  const std::string& error = view.status(members.front().name).last_error;
  return error.empty() ? "" : fmt::format("shard {}'s last copy or move failed: {}", shard, error);
}

bool may_be_pausing(const View& view) {
  for (size_t shard = 0; shard < view.state.shards.size(); ++shard) {
    const std::vector<Member>& members = view.state.shards[shard].members;
    if (!members.empty() && view.is_up(members.front()) && !view.serves(shard)) return true;
  }
  return false;
}

Health assess(const View& view) {
  const State& state = view.state;
  Health health;
  if (!state.created()) complain(health, Health::Level::kDown, "the cluster has not been created");
  for (size_t shard = 0; shard < state.shards.size(); ++shard) assess_shard(view, shard, health);
  for (const auto& [name, registration] : state.servers) {
    const Status& status = view.status(name);
    const bool member = state.shard_of(registration.revision).has_value();
    if (status.answered() && !status.reaches_etcd) {
      complain(health, Health::Level::kDegraded, name + " cannot reach etcd");
    }
    if (!status.answered() && !member) {
      health.notes.push_back(
          fmt::format("{} is in no shard, and does not answer ({})", name, status.why_not));
    } else if (state.drains(name)) {
      health.notes.push_back(name + (member ? " is being drained" : " has been drained"));
    }
  }
  if (const size_t slots = view.slots_to_move(); slots > 0) {
    health.notes.push_back(counted(slots, "slot is", "slots are") + " still to be moved");
  }
  return health;
}

}  // namespace stele::cluster::tool
