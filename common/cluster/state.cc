#include "common/cluster/state.h"

#include <algorithm>

namespace stele::cluster {

const Stored<Registration>* State::server(std::string_view name) const {
  const auto found = servers.find(name);
  return found == servers.end() ? nullptr : &found->second;
}

bool State::is_dead(const Member& member) const {
  const Stored<Registration>* registration = server(member.name);
  return registration == nullptr || registration->revision != member.id;
}

bool State::drains(std::string_view name) const {
  const Stored<Registration>* registration = server(name);
  return registration != nullptr && std::ranges::any_of(plan.drains, [&](const Plan::Drain& drain) {
           return drain.name == name && drain.process == registration->process;
         });
}

std::optional<size_t> State::shard_of(int64_t id) const {
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    if (shards[shard].find(id) != nullptr) return shard;
  }
  return std::nullopt;
}

protocol::Topology State::topology() const {
  protocol::Topology topology{parameters.cluster_id, 0, {}};
  for (const Stored<ShardRecord>& record : shards) {
    topology.version = std::max(topology.version, record.revision);
    auto& shard =
        topology.shards.emplace_back(protocol::Topology::Shard{record.epoch, record.slots});
    for (const Member& member : record.members) shard.servers.push_back(member.address);
  }
  return topology;
}

std::string server_key(std::string_view name) { return std::string(kServersFolder).append(name); }

std::string shard_key(size_t shard) { return std::string(kShardsFolder) + std::to_string(shard); }

bool is_valid_name(std::string_view name) {
  const auto is_alphanumeric = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !name.empty() && name.size() <= kMaxTextBytes && is_alphanumeric(name.front()) &&
         std::ranges::all_of(
             name, [&](char c) { return is_alphanumeric(c) || c == '.' || c == '_' || c == '-'; });
}

}  // namespace stele::cluster
