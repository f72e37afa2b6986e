#include "tools/cluster/wishes.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/cluster/health.h"
#include "tools/cluster/placement.h"

namespace stele::cluster::tool {
namespace {

void require_created(const View& view) {
  if (!view.state.created()) throw Failure("the cluster has not been created; see `create`");
}

std::string shape_of(size_t shards, size_t copies) {
  return fmt::format("{} with {}{}", counted(shards, "shard"), counted(copies, "copy", "copies"),
                     shards == 1 ? "" : " each");
}

Step write_plan(const State& state, Plan plan, std::string text) {
  // A drain is of one process, and means nothing once that has gone.
  std::erase_if(plan.drains, [&](const Plan::Drain& drain) {
    const Registration* registration = state.server(drain.name);
    return registration == nullptr || registration->process != drain.process;
  });
  return {
      Step::Kind::kWrite,
      std::move(text),
      {{{std::string(kPlanKey), state.plan.revision}}, {{std::string(kPlanKey), encode(plan)}}}};
}

void add_new_key(Transaction& transaction, const std::string& key, std::string value) {
  transaction.conditions.push_back({key, 0});
  transaction.puts.push_back({key, std::move(value)});
}

std::map<std::string, Host> hosts_of(const View& view) {
  std::map<std::string, Host> hosts;
  for (const std::string& name : view.spares()) {
    hosts[view.state.server(name)->host_id].spares.push_back(name);
  }
  for (const ShardRecord& record : view.state.shards) {
    for (const Member& member : record.members) ++hosts[member.host_id].members;
    if (!record.members.empty()) ++hosts[record.members.front().host_id].primaries;
  }
  return hosts;
}

Step lack(const View& view, size_t shards, size_t copies) {
  std::vector<std::string> found;
  for (const auto& [id, host] : hosts_of(view)) {
    if (!host.spares.empty()) found.push_back(fmt::format("{} on {}", host.spares.size(), id));
  }
  std::string text = fmt::format("it takes {} to start {}", counted(shards * copies, "spare"),
                                 shape_of(shards, copies));
  if (copies > 1) text += fmt::format(", at most {} of them on one host (see host-id)", shards);
  text += found.empty() ? "; there is none" : "; found " + joined(found);
  for (const auto& [name, status] : view.statuses) {
    if (!status.answered()) text += fmt::format("; {} does not answer ({})", name, status.why_not);
  }
  return {Step::Kind::kLack, std::move(text)};
}

// Gives the plan these slots, and servers for each shard that is to have some. Returns nothing if
// it could.
std::optional<Step> lay_out_plan(const View& view, const std::vector<protocol::SlotSet>& slots,
                                 size_t copies, Plan& plan) {
  std::vector<size_t> empty;
  plan.shards.resize(slots.size());
  for (size_t shard = 0; shard < slots.size(); ++shard) {
    Plan::Shard& planned = plan.shards[shard];
    planned.slots = slots[shard];
    planned.servers.clear();
    if (planned.slots.none()) continue;
    if (shard < view.state.shards.size()) {
      for (const Member& member : view.state.shards[shard].members) {
        planned.servers.push_back(member.name);
      }
    }
    if (planned.servers.empty()) empty.push_back(shard);
  }
  const auto placed = place_shards(hosts_of(view), empty.size(), copies);
  if (!placed) return lack(view, empty.size(), copies);
  for (size_t i = 0; i < empty.size(); ++i) plan.shards[empty[i]].servers = (*placed)[i];
  return std::nullopt;
}

// What keeps a wish from being done.
class Pending {
 public:
  explicit Pending(const View& view) : view_(view) {}

  void add(std::string what, size_t weight = 1) {
    if (what.empty()) return;
    texts_.push_back(std::move(what));
    left_ += weight;
  }

  void add_shortage(size_t shard) {
    const size_t copies = view_.state.parameters.copies;
    add(why_not_serving(view_, shard), copies + 1);
    if (std::string shortage = why_short(view_, shard); !shortage.empty()) {
      add(std::move(shortage), copies - view_.lasting_members(shard).size());
      add(last_failure(view_, shard), 0);
    }
  }

  Step or_done(std::string done) const {
    if (texts_.empty()) return {Step::Kind::kDone, std::move(done)};
    constexpr size_t kMaxShown = 4;
    std::vector<std::string> shown = texts_;
    if (shown.size() > kMaxShown + 1) {
      shown.resize(kMaxShown);
      shown.push_back(fmt::format("and {} more", texts_.size() - kMaxShown));
    }
    Step step{Step::Kind::kWait, joined(shown, "; "), {}, left_};
    for (const auto& [name, status] : view_.statuses) {
      if (status.task == "loading") step.keys += status.keys;
      if (status.task == "purging") step.keys -= status.keys;
      if (status.task != "none") step.keys += status.task_keys;
    }
    return step;
  }

 private:
  const View& view_;
  std::vector<std::string> texts_;
  size_t left_ = 0;
};

Step await_rebalance(const View& view) {
  const State& state = view.state;
  Pending pending(view);
  if (const size_t slots = view.slots_to_move(); slots > 0) {
    pending.add(counted(slots, "slot is", "slots are") + " still to be moved", slots);
  }
  for (size_t shard = 0; shard < state.shards.size(); ++shard) {
    const ShardRecord& record = state.shards[shard];
    if (!view.is_planned(shard) && record.slots.none()) {
      // They are not spares until they have seen the record.
      if (std::ranges::any_of(record.members, [&](const Member& it) { return view.is_up(it); }) ||
          !view.joiner(shard).empty()) {
        pending.add(fmt::format("shard {} is letting its servers go", shard));
      }
      continue;
    }
    // A shard that no spare can fill is no reason to wait.
    const bool can_fill =
        !view.joiner(shard).empty() || view.has_spare_beside(view.lasting_members(shard));
    if (!view.serves(shard) || (view.is_planned(shard) && can_fill)) pending.add_shortage(shard);
    if ((record.slots & ~state.plan.shards[shard].slots).any()) {
      pending.add(last_failure(view, shard), 0);
    } else if (view.serves(shard) && view.status(record.members.front().name).task == "purging") {
      pending.add(fmt::format("shard {} is deleting the keys that have moved", shard));
    }
  }
  return pending.or_done("the slots are spread over " + counted(view.planned_shards(), "shard"));
}

void require_replacement(const View& view, size_t shard, const std::string& name) {
  std::vector<Member> staying = view.lasting_members(shard);
  std::erase_if(staying, [&](const Member& member) { return member.name == name; });
  if (!view.is_planned(shard) || staying.size() >= view.state.parameters.copies ||
      view.has_spare_beside(staying)) {
    return;
  }
  std::vector<std::string> hosts;
  for (const Member& member : staying) hosts.push_back(member.host_id);
  throw Failure(
      fmt::format("no spare can replace {} in shard {}; start one{}", name, shard,
                  hosts.empty() ? "" : " on a host other than " + joined(hosts, " and ")));
}

// What its being forgotten would lose, or nothing.
std::string loss_without(const View& view, int64_t id) {
  const auto shard = view.state.shard_of(id);
  if (!shard) return "";
  const ShardRecord& record = view.state.shards[*shard];
  const auto lives_on = [&](const Member& it) { return it.id != id && !view.state.is_dead(it); };
  if (record.slots.none() || std::ranges::any_of(record.members, lives_on)) return "";
  return fmt::format(
      "the last member of shard {}. The keys of its {} go with it, and a spare starts the shard "
      "empty, or from its own snapshot",
      *shard, counted(record.slots.count(), "slot"));
}

}  // namespace

Wish create(Parameters parameters, size_t shards, bool failover_given) {
  return [=](const View& view) -> Step {
    const State& state = view.state;
    const std::string shape = shape_of(shards, parameters.copies);
    if (!state.created()) {
      Plan plan;
      const std::vector<protocol::SlotSet> slots = share_slots({}, shards);
      if (auto lacking = lay_out_plan(view, slots, parameters.copies, plan)) return *lacking;
      Step step = write_plan(state, plan, "creating " + shape);
      add_new_key(step.transaction, std::string(kParametersKey), encode(parameters));
      for (size_t shard = 0; shard < shards; ++shard) {
        add_new_key(step.transaction, shard_key(shard), encode(ShardRecord{.slots = slots[shard]}));
      }
      return step;
    }
    if (view.planned_shards() != shards || state.parameters.copies != parameters.copies ||
        (failover_given && state.parameters.failover_ms != parameters.failover_ms)) {
      throw Failure(fmt::format(
          "the cluster exists already, as {} and a failover time of {} ms; `rebalance` changes the "
          "number of shards, and the rest is fixed",
          shape_of(view.planned_shards(), state.parameters.copies), state.parameters.failover_ms));
    }
    Pending pending(view);
    for (size_t shard = 0; shard < state.shards.size(); ++shard) {
      if (view.is_planned(shard)) pending.add_shortage(shard);
    }
    return pending.or_done("the cluster is serving: " + shape);
  };
}

Wish rebalance(size_t shards) {
  return [shards, planned = false](const View& view) mutable -> Step {
    require_created(view);
    const State& state = view.state;
    if (view.planned_shards() == shards) {
      planned = true;
      return await_rebalance(view);
    }
    // Two at once would otherwise undo each other for ever.
    if (planned) {
      throw Failure("another rebalance has asked for " + counted(view.planned_shards(), "shard"));
    }
    std::vector<protocol::SlotSet> owned;
    for (const ShardRecord& record : state.shards) owned.push_back(record.slots);
    Plan plan = state.plan;
    if (auto lacking =
            lay_out_plan(view, share_slots(owned, shards), state.parameters.copies, plan)) {
      return *lacking;
    }
    Step step = write_plan(state, plan, "rebalancing to " + counted(shards, "shard"));
    for (size_t shard = state.shards.size(); shard < plan.shards.size(); ++shard) {
      add_new_key(step.transaction, shard_key(shard), encode(ShardRecord()));
    }
    return step;
  };
}

Wish drain(std::string name) {
  return [name, process = std::string()](const View& view) mutable -> Step {
    require_created(view);
    const State& state = view.state;
    const Stored<Registration>* server = state.server(name);
    if (server == nullptr) throw Failure(fmt::format("no server is called {}", name));
    if (process.empty()) process = server->process;
    if (process != server->process) throw Failure(name + " has restarted, which ends its drain");
    const auto shard = state.shard_of(server->revision);
    if (!state.drains(name)) {
      if (shard) require_replacement(view, *shard, name);
      Plan plan = state.plan;
      plan.drains.push_back({name, process});
      return write_plan(state, plan, "draining " + name);
    }
    Pending pending(view);
    if (shard) {
      pending.add(fmt::format("{} is still in shard {}", name, *shard));
      pending.add_shortage(*shard);
    } else if (view.status(name).role != "spare") {
      pending.add(name + " is leaving");
    }
    return pending.or_done(name + " is in no shard, and joins none until it restarts");
  };
}

Wish failover(size_t shard) {
  return [shard, epoch = int64_t{0}](const View& view) mutable -> Step {
    require_created(view);
    const State& state = view.state;
    if (shard >= state.shards.size() || (epoch == 0 && state.shards[shard].members.empty())) {
      throw Failure(fmt::format("there is no shard {} with a primary", shard));
    }
    const ShardRecord& record = state.shards[shard];
    if (epoch == 0) epoch = record.epoch;
    if (record.epoch == epoch && state.plan.shards[shard].hand_over_epoch < epoch) {
      if (!view.serves(shard)) throw Failure(why_not_serving(view, shard));
      std::vector<Member> heirs = view.lasting_members(shard);
      std::erase(heirs, record.members.front());
      if (heirs.empty()) throw Failure(fmt::format("shard {} has no replica to take over", shard));
      Plan plan = state.plan;
      plan.shards[shard].hand_over_epoch = epoch;
      return write_plan(state, plan,
                        fmt::format("asked {} to hand over", record.members.front().name));
    }
    const std::string primary = record.members.empty() ? "" : record.members.front().name;
    Pending pending(view);
    if (record.epoch == epoch) pending.add(primary + " has not handed over yet", 2);
    pending.add(why_not_serving(view, shard));
    return pending.or_done(fmt::format("{} is the primary of shard {}", primary, shard));
  };
}

Wish forget(std::string name, bool force) {
  return [name, force, seen = false](const View& view) mutable -> Step {
    const Stored<Registration>* server = view.state.server(name);
    if (server == nullptr) {
      return {Step::Kind::kDone,
              seen ? "" : "there is nothing to forget: no server is called " + name};
    }
    seen = true;
    const Status& status = view.status(name);
    if (status.answered()) throw Failure(name + " still answers; drain it and stop it first");
    const std::string loss = loss_without(view, server->revision);
    std::vector<std::string> risks;
    if (status.contact == Status::Contact::kTurnedAway) {
      risks.push_back(fmt::format("Something listens at its address ({})", status.why_not));
    }
    if (!loss.empty()) risks.push_back("It is " + loss);
    if (!risks.empty() && !force) {
      throw Failure(fmt::format(
          "{} was not forgotten. {}. If you are sure that it has stopped for good, add --force",
          name, joined(risks, ". ")));
    }
    Step step{Step::Kind::kWrite, "forgot " + name + (loss.empty() ? "" : ", " + loss)};
    step.transaction.conditions.push_back({server_key(name), server->revision});
    // What would be lost was judged by these.
    if (const auto shard = view.state.shard_of(server->revision)) {
      const Stored<ShardRecord>& record = view.state.shards[*shard];
      step.transaction.conditions.push_back({shard_key(*shard), record.revision});
      for (const Member& member : record.members) {
        if (member.name == name || view.state.is_dead(member)) continue;
        step.transaction.conditions.push_back({server_key(member.name), member.id});
      }
    }
    step.transaction.removals.push_back(server_key(name));
    return step;
  };
}

}  // namespace stele::cluster::tool
