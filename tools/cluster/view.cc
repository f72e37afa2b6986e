#include "tools/cluster/view.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/resp/text.h"

namespace stele::cluster::tool {

Status parse_status(std::string_view name, std::string_view text) {
  std::map<std::string_view, std::string> fields;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find("\r\n"));
    text.remove_prefix(std::min(line.size() + 2, text.size()));
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      fields[line.substr(0, colon)] = printable(line.substr(colon + 1));
    }
  }
  if (fields["cluster_name"] != name) {
    return {.why_not = fmt::format("'{}' has its address now", fields["cluster_name"])};
  }
  const auto number = [&](std::string_view field) {
    return resp::parse_integer(fields[field]).value_or(0);
  };
  return {.contact = Status::Contact::kAnswered,
          .id = number("cluster_server_id"),
          .role = fields["cluster_role"],
          .shard = number("cluster_shard"),
          .epoch = number("cluster_epoch"),
          .serving = number("cluster_serving") == 1,
          .reaches_etcd = fields["cluster_etcd"] == "up",
          .task = fields["cluster_task"],
          .task_keys = number("cluster_task_keys"),
          .last_error = fields["cluster_last_error"],
          .keys = number("keys"),
          .used_memory = number("used_memory")};
}

const Status& View::status(std::string_view name) const {
  static const Status kForgotten{.why_not = "it has been forgotten"};
  const auto found = statuses.find(name);
  return found != statuses.end() ? found->second : kForgotten;
}

bool View::is_up(const Member& member) const {
  return !state.is_dead(member) && status(member.name).answered() &&
         status(member.name).id == member.id;
}

bool View::serves(size_t shard) const {
  const ShardRecord& record = state.shards[shard];
  if (record.members.empty() || !is_up(record.members.front())) return false;
  const Status& primary = status(record.members.front().name);
  return primary.serving && primary.epoch == record.epoch;
}

size_t View::planned_shards() const {
  return static_cast<size_t>(std::ranges::count_if(
      state.plan.shards, [](const Plan::Shard& shard) { return shard.slots.any(); }));
}

std::vector<Member> View::lasting_members(size_t shard) const {
  std::vector<Member> members = state.shards[shard].members;
  std::erase_if(members,
                [&](const Member& member) { return !is_up(member) || state.drains(member.name); });
  return members;
}

std::vector<std::string> View::spares() const {
  std::vector<std::string> names;
  for (const auto& [name, registration] : state.servers) {
    if (status(name).answered() && status(name).role == "spare" && !state.drains(name) &&
        !state.shard_of(registration.revision)) {
      names.push_back(name);
    }
  }
  return names;
}

std::string View::joiner(size_t shard) const {
  for (const auto& [name, status] : statuses) {
    if (status.answered() && status.role != "spare" &&
        status.shard == static_cast<int64_t>(shard) &&
        state.shards[shard].find(status.id) == nullptr) {
      return name;
    }
  }
  return "";
}

bool View::has_spare_beside(const std::vector<Member>& members) const {
  return std::ranges::any_of(spares(), [&](const std::string& name) {
    return std::ranges::count(members, state.server(name)->host_id, &Member::host_id) == 0;
  });
}

size_t View::slots_to_move() const {
  size_t slots = 0;
  for (size_t shard = 0; shard < state.shards.size(); ++shard) {
    slots += (state.shards[shard].slots & ~state.plan.shards[shard].slots).count();
  }
  return slots;
}

std::string counted(size_t count, std::string_view one, std::string_view several) {
  if (count == 1) return fmt::format("1 {}", one);
  return several.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, several);
}

std::string joined(const std::vector<std::string>& texts, std::string_view separator) {
  std::string all;
  for (const std::string& text : texts) all.append(all.empty() ? "" : separator).append(text);
  return all;
}

}  // namespace stele::cluster::tool
