#include "server/config/settings.h"

#include "common/settings/common.h"
#include "common/settings/load.h"
#include "common/settings/missing.h"
#include "server/config/cluster_settings.h"
#include "server/config/data_settings.h"
#include "server/config/users.h"

namespace stele::server {
namespace {

using settings::kAtStart;
using settings::kLive;
using settings::kUnbounded;

settings::Value eviction_policy_value(EvictionPolicy& field) {
  const auto set = [&field](std::string_view given) {
    field = static_cast<EvictionPolicy>(settings::parse_choice(given, kEvictionPolicyNames));
  };
  return {"NAME", set,
          [&field] { return std::string(kEvictionPolicyNames[static_cast<size_t>(field)]); }};
}

settings::Value slot_ranges_value(protocol::SlotSet& field) {
  const auto set = [&field](std::string_view given) {
    std::string ranges;
    for (const std::string_view range : settings::split_list(given)) {
      ranges.append(ranges.empty() ? "" : ",").append(range);
    }
    const auto slots = protocol::parse_slots(ranges);
    if (!slots) throw settings::Error("expected ranges within 0-16383, such as 0-5460 or 0-99,200");
    field = *slots;
  };
  const auto get = [&field] { return protocol::format_slots(field); };
  return {.form = "RANGES", .set = set, .get = get, .several_words = true};
}

settings::Value events_value(EventSet& field) {
  const auto set = [&field](std::string_view given) {
    const auto events = EventSet::parse(given);
    if (!events) throw settings::Error("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.");
    field = *events;
  };
  return {"LETTERS", set, [&field] { return field.letters(); }};
}

settings::Value user_lines_value(std::vector<AclConfig::Line>& field) {
  const auto add = [&field](const std::string& origin, const std::vector<std::string>& words) {
    field.push_back({origin, words});
  };
  return {.form = "NAME RULES", .secret = true, .add_line = add};
}

settings::Value new_channels_value(acl::NewChannels& field) {
  static constexpr std::string_view kNames[] = {"allchannels", "resetchannels"};
  const auto set = [&field](std::string_view given) {
    field = settings::parse_choice(given, kNames) == 0 ? acl::NewChannels::kAll
                                                       : acl::NewChannels::kNone;
  };
  return {"NAME", set,
          [&field] { return std::string(kNames[field == acl::NewChannels::kAll ? 0 : 1]); }};
}

// Reads as "off", and refuses to be turned on.
settings::Setting feature_that_is_off(std::string_view name, settings::Change change) {
  const settings::MissingFeature& feature = *settings::find_missing_feature(name);
  return {name, settings::constant(*feature.harmless_value, feature.reason), change};
}

settings::Table inert_settings(InertConfig& inert) {
  using settings::count;
  using settings::size;
  static constexpr std::string_view kSanitizeChoices[] = {"no", "yes", "clients"};
  return {
      feature_that_is_off("appendonly", kLive),
      feature_that_is_off("cluster-enabled", kAtStart),
      feature_that_is_off("databases", kAtStart),
      {"replica-read-only", settings::yes_or_no(inert.replica_read_only), kLive, "",
       "slave-read-only"},
      {"hash-max-listpack-entries", count(inert.hash_max_listpack_entries, 0, kUnbounded), kLive,
       "", "hash-max-ziplist-entries"},
      {"hash-max-listpack-value", size(inert.hash_max_listpack_value, 0, kUnbounded), kLive, "",
       "hash-max-ziplist-value"},
      {"zset-max-listpack-entries", count(inert.zset_max_listpack_entries, 0, kUnbounded), kLive,
       "", "zset-max-ziplist-entries"},
      {"zset-max-listpack-value", size(inert.zset_max_listpack_value, 0, kUnbounded), kLive, "",
       "zset-max-ziplist-value"},
      {"set-max-intset-entries", count(inert.set_max_intset_entries, 0, kUnbounded), kLive},
      {"list-max-listpack-size",
       settings::integer(inert.list_max_listpack_size, INT32_MIN, INT32_MAX), kLive, "",
       "list-max-ziplist-size"},
      {"list-compress-depth", count(inert.list_compress_depth, 0, INT32_MAX), kLive},
      {"sanitize-dump-payload", settings::choice(inert.sanitize_dump_payload, kSanitizeChoices),
       kLive},
  };
}

settings::Table all_settings(Config& config, bool running) {
  using settings::count;
  using settings::size;
  MemoryConfig& memory = config.memory;
  settings::Table table = settings::with_common_settings(
      config.connections, config.loglevel,
      {
          {"user", user_lines_value(config.acl.lines), kAtStart, "An ACL user; repeat for each"},
          {"aclfile", settings::text(config.acl.file, "FILE"), kAtStart,
           "A file of such users, for ACL LOAD and ACL SAVE too"},
          {"acl-pubsub-default", new_channels_value(config.acl.new_channels), kLive,
           "What a new user has: allchannels or resetchannels"},
          {"acllog-max-len", count(config.acl.log_max_len, 0, kUnbounded), kLive,
           "Entries that ACL LOG keeps"},
          {"fabric", settings::fabric_choice(config.fabric), kAtStart,
           "auto, none, local, efa, srd, verbs, shm or tcp"},
          {"device", settings::text(config.device, "NAME"), kAtStart,
           "Use only this NIC, not all of them"},
          {"lease-ms", count(config.lease_ms, 10, 3'600'000), kAtStart,
           "How long a proxy may read without renewing"},
          {"max-sessions", count(config.max_sessions, 0, 1'000'000), kLive,
           "Most proxy threads attached at once"},
          {"slots", slot_ranges_value(config.slots), kAtStart, "The hash slots that it owns"},
          {"maxmemory", size(memory.maxmemory, 0, UINT64_MAX), kLive,
           "Bound on keys and values; 0 for none"},
          {"arena-size", size(config.arena_bytes, 0, kUnbounded), kAtStart,
           "Memory that proxies can read; 0 follows maxmemory"},
          {"maxmemory-policy", eviction_policy_value(memory.policy), kLive,
           "Redis's eviction policies, such as allkeys-lru"},
          {"maxmemory-samples", count(memory.samples, 1, 64), kLive, "Keys tried per eviction"},
          {"lfu-log-factor", count(memory.lfu_log_factor, 0, INT32_MAX), kLive,
           "How slowly the LFU counter grows"},
          {"lfu-decay-time", count(memory.lfu_decay_minutes, 0, INT32_MAX), kLive,
           "Minutes for it to fall by one"},
          {"slowlog-log-slower-than",
           settings::integer(config.slowlog_log_slower_than_us, -1, INT64_MAX), kLive,
           "Microseconds that make a command slow; -1 for never"},
          {"slowlog-max-len", count(config.slowlog_max_len, 0, kUnbounded), kLive,
           "Entries that SLOWLOG keeps"},
          {"busy-reply-threshold", count(config.busy_reply_threshold_ms, 0, kUnbounded), kLive,
           "Milliseconds of a script before others get BUSY", "lua-time-limit"},
          {"script-max-memory", size(config.script_max_memory, 1ULL << 20, kUnbounded), kLive,
           "Bound on Lua's memory"},
          {"stream-node-max-bytes", size(config.stream_node_max_bytes, 0, kUnbounded), kLive,
           "Size of a stream's blocks; 0 for no bound"},
          {"stream-node-max-entries", count(config.stream_node_max_entries, 0, kUnbounded), kLive,
           "Entries in each; 0 for no bound"},
          {"hll-sparse-max-bytes", size(config.hll_sparse_max_bytes, 0, kUnbounded), kLive,
           "Size at which a HyperLogLog becomes dense"},
          {"notify-keyspace-events", events_value(config.notify_keyspace_events), kLive,
           "Redis's letters for the events to publish"},
          {"tracking-table-max-keys", count(config.tracking_table_max_keys, 0, kUnbounded), kLive,
           "Keys remembered for CLIENT TRACKING; 0 for no bound"},
          {"latency-tracking", settings::yes_or_no(config.latency_tracking), kLive,
           "Keep LATENCY HISTOGRAM's counts"},
      });
  for (const settings::Table& more :
       {snapshot_settings(config.snapshots), cluster_settings(config.cluster, running),
        replication_settings(config.replication), inert_settings(config.inert)}) {
    table.insert(table.end(), more.begin(), more.end());
  }
  return table;
}

}  // namespace

settings::Table settings_of(Config& config) { return all_settings(config, /*running=*/true); }

std::optional<Config> load_config(int argc, char** argv) {
  constexpr settings::Program kProgram = {
      "stele-server", "A Redis-compatible cache whose values stele-proxy reads one-sided."};
  Config config;
  const auto check = [&config] {
    complete_cluster_settings(config);
    settings::check_listening(config.connections);
    configured_users(config);
  };
  if (!settings::load(kProgram, all_settings(config, /*running=*/false), check, argc, argv))
    return std::nullopt;
  return config;
}

}  // namespace stele::server
