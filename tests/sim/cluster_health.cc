#include "tests/sim/cluster_health.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/base/text.h"
#include "server/codec/read_value.h"
#include "server/codec/write_value.h"
#include "server/log/changes.h"
#include "server/server.h"

namespace stele::sim {
namespace {

bool reports(Deployment::Node& node, std::string_view field, std::string_view value) {
  const std::string info = node.machine->server()->engine().host().stele_info();
  return info.find(fmt::format("cluster_{}:{}\r\n", field, value)) != std::string::npos;
}

std::string_view trouble_of_shard(const Plan& plan, Deployment& deployment, size_t shard) {
  const cluster::State& state = deployment.etcd().state();
  const cluster::ShardRecord& record = state.shards[shard];
  const cluster::Plan::Shard& wished = state.plan.shards[shard];
  const auto is_alive = [&](const cluster::Member& it) {
    return deployment.etcd().is_alive(it.id);
  };
  if (record.slots != wished.slots) return "has other slots than planned";
  if (record.slots.none())
    return std::ranges::any_of(record.members, is_alive) ? "has not let its members go" : "";
  if (record.members.size() != std::min(state.parameters.copies, plan.servers))
    return "has the wrong number of members";
  for (const cluster::Member& member : record.members) {
    if (!is_alive(member)) return "has a dead member";
    if (state.drains(member.name)) return "has a member that is to be drained";
  }
  if (record.epoch <= wished.hand_over_epoch && record.members.size() > 1)
    return "has not been handed over";
  return reports(deployment.server(record.members.front().name), "serving", "1") ? ""
                                                                                 : "does not serve";
}

// How a value is written depends on how it came to be, and so does the order of a table.
std::string canonical(std::string_view put) {
  namespace rdb = server::rdb;
  rdb::Decoder input(put, {});
  const server::Change change = server::Change::read(input);
  rdb::Decoder body(change.body, {UINT64_MAX, UINT64_MAX});
  const auto expires_at_ms = body.little_endian<int64_t>();
  const auto form = static_cast<rdb::Form>(body.byte());
  std::string scratch;
  const rdb::Value value = rdb::read_value(form, body, scratch);
  rdb::Chunk written;
  written.bytes = value.text;
  if (value.object) {
    const rdb::Steps steps = rdb::write_value(value.type, *value.object, rdb::Encoder{written});
    while (steps.step()) {
    }
  }
  if (value.type == server::Type::kHash || value.type == server::Type::kSet)
    std::ranges::sort(written.bytes);
  return fmt::format("{} in database {} until {}: {}", change.key.name, change.key.db,
                     expires_at_ms, written.bytes);
}

std::set<std::string> contents_of(server::Store& store) {
  std::set<std::string> contents;
  const std::function<void()> on_progress = [] {};
  server::rdb::Chunk buffer;
  server::ChangeWriter writer(buffer, store, on_progress);
  for (int db = 0; db < protocol::kDatabases; ++db) {
    const auto add = [&](const server::Entry& entry) {
      writer.put(db, entry);
      contents.insert(canonical(std::exchange(buffer.bytes, {})));
    };
    uint64_t cursor = 0;
    do {
      cursor = store.database(db).index.scan_some(cursor, add, [] { return false; });
    } while (cursor != 0);
  }
  return contents;
}

}  // namespace

std::string why_unsettled(const Plan& plan, Deployment& deployment) {
  const cluster::State& state = deployment.etcd().state();
  for (const Deployment::Node& node : deployment.servers()) {
    if (!node.up || node.stopping) return node.host->name() + " is not running";
  }
  for (size_t shard = 0; shard < state.shards.size(); ++shard) {
    const std::string_view trouble = trouble_of_shard(plan, deployment, shard);
    if (!trouble.empty()) return fmt::format("shard {} {}", shard, trouble);
  }
  const std::string version = std::to_string(state.topology().version);
  for (Deployment::Node& node : deployment.servers()) {
    const std::string& name = node.host->name();
    const cluster::Stored<cluster::Registration>* entry = state.server(name);
    if (entry == nullptr || !reports(node, "server_id", std::to_string(entry->revision)))
      return name + " has not registered";
    if (!reports(node, "map_version", version)) return name + " has an old map";
    if (!reports(node, "task", "none")) return name + " is still at a task";
    if (!state.shard_of(entry->revision) && !reports(node, "shard", "-1"))
      return name + " is in no shard, and yet no spare";
  }
  return "";
}

std::string why_copies_differ(Deployment& deployment) {
  const cluster::State& state = deployment.etcd().state();
  for (Deployment::Node& node : deployment.servers()) {
    const std::string& name = node.host->name();
    std::set<std::string> expected;
    if (const std::optional<size_t> shard = state.shard_of(state.server(name)->revision)) {
      const cluster::Member& primary = state.shards[*shard].members.front();
      expected = contents_of(deployment.server(primary.name).machine->server()->store());
    }
    std::vector<std::string> differences;
    std::ranges::set_symmetric_difference(contents_of(node.machine->server()->store()), expected,
                                          std::back_inserter(differences));
    if (differences.empty()) continue;
    std::string text = name + " differs from its primary, or from nothing, in:";
    for (const std::string& key : differences) text += "\n  " + printable(key);
    return text;
  }
  return "";
}

}  // namespace stele::sim
