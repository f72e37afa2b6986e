#include "tools/cluster/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace stele::cluster::tool {
namespace {

using Json = nlohmann::json;
using Row = std::vector<std::string>;

std::string_view word_for(Health::Level level) {
  constexpr std::string_view kWords[] = {"healthy", "degraded", "down", "unknown"};
  return kWords[static_cast<size_t>(level)];
}

std::string address_text(const protocol::ServerAddress& address) {
  return net::Address{address.host, address.main_port()}.text();
}

std::string memory_text(int64_t bytes) {
  return fmt::format("{:.1f}M", static_cast<double>(bytes) / (1 << 20));
}

// As etcd has it, so that one that is down has a role too.
std::string role_of(const View& view, const std::string& name) {
  const int64_t id = view.state.server(name)->revision;
  if (const auto shard = view.state.shard_of(id)) {
    return view.state.shards[*shard].members.front().id == id ? "primary" : "replica";
  }
  if (view.state.drains(name)) return "drained";
  return view.status(name).role == "joining" ? "joining" : "spare";
}

std::optional<size_t> shard_of(const View& view, const std::string& name) {
  const auto shard = view.state.shard_of(view.state.server(name)->revision);
  const Status& status = view.status(name);
  if (shard || status.role != "joining" || status.shard < 0) return shard;
  return static_cast<size_t>(status.shard);
}

std::vector<std::string> replicas_of(const ShardRecord& record) {
  std::vector<std::string> names;
  for (size_t i = 1; i < record.members.size(); ++i) names.push_back(record.members[i].name);
  return names;
}

// Nothing if there is only a heading.
std::string lay_out(std::vector<Row> rows) {
  if (rows.size() == 1) return "";
  std::vector<size_t> widths(rows.front().size());
  for (Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].empty()) row[i] = "-";
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i)
      text += fmt::format("{:<{}}", row[i], widths[i] + 2);
    text += row.back() + "\n";
  }
  return text + "\n";
}

std::string shards_table(const View& view) {
  std::vector<Row> rows = {{"SHARD", "SLOTS", "EPOCH", "PRIMARY", "REPLICAS", "SERVING"}};
  for (size_t shard = 0; shard < view.state.shards.size(); ++shard) {
    const ShardRecord& record = view.state.shards[shard];
    const protocol::SlotSet& planned = view.state.plan.shards[shard].slots;
    if (record.slots.none() && planned.none() && record.members.empty()) continue;
    rows.push_back({std::to_string(shard),
                    std::to_string(record.slots.count()) +
                        (planned == record.slots ? "" : fmt::format(" -> {}", planned.count())),
                    std::to_string(record.epoch),
                    record.members.empty() ? "" : record.members.front().name,
                    joined(replicas_of(record), ","), view.serves(shard) ? "yes" : "no"});
  }
  return lay_out(std::move(rows));
}

std::string servers_table(const View& view) {
  std::vector<Row> rows = {
      {"SERVER", "ADDRESS", "HOST", "ROLE", "SHARD", "KEYS", "MEMORY", "STATE"}};
  for (const auto& [name, registration] : view.state.servers) {
    const Status& status = view.status(name);
    const auto shard = shard_of(view, name);
    const bool up = status.answered();
    rows.push_back({name, address_text(registration.address), registration.host_id,
                    role_of(view, name), shard ? std::to_string(*shard) : "",
                    up ? std::to_string(status.keys) : "",
                    up ? memory_text(status.used_memory) : "",
                    !up                     ? "down"
                    : status.task == "none" ? "up"
                                            : status.task});
  }
  return lay_out(std::move(rows));
}

Json shard_object(const View& view, size_t shard) {
  const ShardRecord& record = view.state.shards[shard];
  return {{"shard", shard},
          {"slots", protocol::format_slots(record.slots)},
          {"slot_count", record.slots.count()},
          {"planned_slot_count", view.state.plan.shards[shard].slots.count()},
          {"epoch", record.epoch},
          {"primary", record.members.empty() ? Json() : Json(record.members.front().name)},
          {"replicas", replicas_of(record)},
          {"serving", view.serves(shard)}};
}

Json server_object(const View& view, const std::string& name) {
  const Registration& registration = *view.state.server(name);
  const Status& status = view.status(name);
  const auto shard = shard_of(view, name);
  const auto if_up = [&](const Json& value) { return status.answered() ? value : Json(); };
  return {{"name", name},
          {"address", address_text(registration.address)},
          {"host_id", registration.host_id},
          {"role", role_of(view, name)},
          {"shard", shard ? Json(*shard) : Json()},
          {"up", status.answered()},
          {"task", if_up(status.task)},
          {"keys", if_up(status.keys)},
          {"used_memory", if_up(status.used_memory)},
          {"error", status.answered() ? status.last_error : status.why_not}};
}

}  // namespace

std::string to_table(const View& view, const Health& health) {
  std::string text = shards_table(view) + servers_table(view) + std::string(word_for(health.level));
  if (const Parameters& parameters = view.state.parameters; view.state.created()) {
    text += fmt::format(": {}, {} of each, failover after {} ms",
                        counted(view.planned_shards(), "shard"),
                        counted(parameters.copies, "copy", "copies"), parameters.failover_ms);
  }
  for (const std::string& problem : health.problems) text.append("\n  ").append(problem);
  for (const std::string& note : health.notes) text.append("\n  note: ").append(note);
  return text + "\n";
}

std::string to_json(const View& view, const Health& health) {
  const State& state = view.state;
  const auto if_created = [&](const Json& value) { return state.created() ? value : Json(); };
  Json report = {{"health", word_for(health.level)},
                 {"problems", health.problems},
                 {"notes", health.notes},
                 {"cluster_id", if_created(state.parameters.cluster_id)},
                 {"copies", if_created(state.parameters.copies)},
                 {"failover_ms", if_created(state.parameters.failover_ms)},
                 {"slots_to_move", view.slots_to_move()},
                 {"shards", Json::array()},
                 {"servers", Json::array()}};
  for (size_t shard = 0; shard < state.shards.size(); ++shard) {
    report["shards"].push_back(shard_object(view, shard));
  }
  for (const auto& [name, registration] : state.servers) {
    report["servers"].push_back(server_object(view, name));
  }
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace stele::cluster::tool
