#include "server/commands/admin/info.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/heap.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/net/loop.h"
#include "common/protocol/databases.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

class InfoFields {
 public:
  explicit InfoFields(std::string& text) : text_(text) {}

  template <typename T>
  void add(std::string_view name, const T& value) {
    text_ += fmt::format("{}:{}\r\n", name, value);
  }
  void add_real(std::string_view name, double value) { add(name, fmt::format("{:.2f}", value)); }
  void add_bytes(std::string_view name, uint64_t bytes) {
    add(name, bytes);
    add(std::string(name) + "_human", human_bytes(bytes));
  }
  void add_lines(std::string_view lines) { text_ += lines; }

 private:
  std::string& text_;
};

int64_t uptime_seconds(const Engine& engine) {
  return (engine.now_ns() - engine.started_ns()) / kSecond;
}

void server_section(Engine& engine, InfoFields out) {
  utsname system{};
  uname(&system);
  out.add("redis_version", kRedisVersion);
  out.add("stele_version", kVersion);
  out.add("redis_mode", "standalone");
  out.add("os", fmt::format("{} {} {}", system.sysname, system.release, system.machine));
  out.add("arch_bits", 8 * sizeof(void*));
  out.add("process_id", getpid());
  out.add("run_id", engine.run_id());
  out.add("tcp_port", engine.config().connections.port);
  out.add("server_time_usec", engine.host().unix_us());
  out.add("uptime_in_seconds", uptime_seconds(engine));
  out.add("uptime_in_days", uptime_seconds(engine) / (int64_t{24} * 3600));
  out.add("hz", 10);
}

void clients_section(Engine& engine, InfoFields out) {
  out.add("connected_clients", engine.clients().size());
  out.add("maxclients", engine.config().connections.maxclients);
  out.add("blocked_clients", engine.blocking().size() + engine.pause().held());
  out.add("tracking_clients", engine.tracking().clients());
}

void memory_section(Engine& engine, InfoFields out) {
  const MemoryConfig& config = engine.config().memory;
  const size_t used_bytes = engine.store().used_bytes();
  const size_t rss_bytes = process_resident_bytes();
  size_t& peak_bytes = engine.stats().peak_bytes;
  peak_bytes = std::max(peak_bytes, used_bytes);
  out.add_bytes("used_memory", used_bytes);
  out.add_bytes("used_memory_rss", rss_bytes);
  out.add_bytes("used_memory_peak", peak_bytes);
  const Disposer& disposer = engine.store().disposer();
  const size_t dataset_bytes = engine.store().records().live_bytes() - disposer.entry_bytes();
  out.add("used_memory_overhead", used_bytes - dataset_bytes);
  out.add("used_memory_dataset", dataset_bytes);
  out.add_bytes("total_system_memory", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  out.add_bytes("used_memory_lua", engine.scripts().used_bytes());
  out.add("number_of_cached_scripts", engine.scripts().count());
  out.add("number_of_functions", engine.scripts().function_count());
  out.add("number_of_libraries", engine.scripts().library_count());
  out.add("used_memory_vm_functions", engine.scripts().function_vm_bytes());
  out.add("used_memory_functions", engine.scripts().library_bytes());
  out.add_bytes("maxmemory", config.maxmemory);
  out.add("maxmemory_policy", kEvictionPolicyNames[static_cast<size_t>(config.policy)]);
  out.add_real(
      "mem_fragmentation_ratio",
      used_bytes == 0 ? 1 : static_cast<double>(rss_bytes) / static_cast<double>(used_bytes));
  size_t client_bytes = 0;
  for (Client* client : engine.clients()) client_bytes += client->memory_bytes();
  out.add("mem_not_counted_for_evict", 0);
  out.add("mem_clients_normal", client_bytes);
  out.add("mem_allocator", heap_allocator());
  out.add("lazyfree_pending_objects", disposer.pending_objects());
  out.add("lazyfreed_objects", disposer.freed_objects());
}

void stats_section(Engine& engine, InfoFields out) {
  const Statistics& stats = engine.stats();
  const StoreStats& keys = engine.store().stats();
  out.add("total_connections_received", stats.traffic.connections);
  out.add("total_commands_processed", stats.total_commands);
  out.add("instantaneous_ops_per_sec", static_cast<uint64_t>(stats.command_rate.per_second()));
  out.add("total_net_input_bytes", stats.traffic.input_bytes);
  out.add("total_net_output_bytes", stats.traffic.output_bytes);
  out.add_real("instantaneous_input_kbps", stats.input_rate.per_second() / 1024);
  out.add_real("instantaneous_output_kbps", stats.output_rate.per_second() / 1024);
  out.add("rejected_connections", stats.traffic.rejected_connections);
  out.add("sync_full", 0);
  out.add("expired_keys", keys.expired);
  out.add("evicted_keys", keys.evicted);
  out.add("evicted_clients", stats.traffic.evicted_clients);
  out.add("keyspace_hits", keys.hits);
  out.add("keyspace_misses", keys.misses);
  out.add("pubsub_channels", engine.channels().listeners(Channels::Kind::kChannel).names().size());
  out.add("pubsub_patterns", engine.channels().listeners(Channels::Kind::kPattern).names().size());
  out.add("pubsubshard_channels",
          engine.channels().listeners(Channels::Kind::kShardChannel).names().size());
  out.add("latest_fork_usec", 0);
  out.add("migrate_cached_sockets", 0);
  out.add("tracking_total_keys", engine.tracking().keys().keys());
  out.add("tracking_total_items", engine.tracking().keys().items());
  out.add("tracking_total_prefixes", engine.tracking().prefixes());
  out.add("total_error_replies", stats.total_errors);
}

void cpu_section(Engine& /*engine*/, InfoFields out) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) {
    return fmt::format("{}.{:06}", time.tv_sec, time.tv_usec);
  };
  out.add("used_cpu_sys", seconds(usage.ru_stime));
  out.add("used_cpu_user", seconds(usage.ru_utime));
}

void commandstats_section(Engine& engine, InfoFields out) {
  for (const commands::Command& command : commands::all_commands()) {
    const CommandStats& stats = engine.stats().commands[command.id];
    if (stats.calls + stats.rejected + stats.failed == 0) continue;
    const double each_us = static_cast<double>(stats.duration_ns) / kMicrosecond /
                           static_cast<double>(std::max<uint64_t>(stats.calls, 1));
    out.add(fmt::format("cmdstat_{}", command.name),
            fmt::format("calls={},usec={},usec_per_call={:.2f},rejected_calls={},failed_calls={}",
                        stats.calls, stats.duration_ns / kMicrosecond, each_us, stats.rejected,
                        stats.failed));
  }
}

void errorstats_section(Engine& engine, InfoFields out) {
  for (const auto& [code, count] : engine.stats().errors) {
    out.add("errorstat_" + code, fmt::format("count={}", count));
  }
}

void keyspace_section(Engine& engine, InfoFields out) {
  for (int db = 0; db < protocol::kDatabases; ++db) {
    const Store::Database& database = engine.store().database(db);
    if (database.own_keys() == 0) continue;
    out.add(fmt::format("db{}", db),
            fmt::format("keys={},expires={},avg_ttl={}", database.own_keys(),
                        database.own_expiring(), engine.expirer().average_ttl_ms(db)));
  }
}

template <std::string (Host::*kFields)()>
void host_section(Engine& engine, InfoFields out) {
  out.add_lines((engine.host().*kFields)());
}

struct InfoSection {
  std::string_view name;
  std::string_view title;
  void (*write)(Engine&, InfoFields);
  bool by_default = true;
};

constexpr InfoSection kInfoSections[] = {
    {"server", "Server", server_section},
    {"clients", "Clients", clients_section},
    {"memory", "Memory", memory_section},
    {"persistence", "Persistence", host_section<&Host::persistence_info>},
    {"stats", "Stats", stats_section},
    {"replication", "Replication", host_section<&Host::replication_info>},
    {"cpu", "CPU", cpu_section},
    {"modules", "Modules", [](Engine&, InfoFields) {}},
    {"commandstats", "Commandstats", commandstats_section, false},
    {"errorstats", "Errorstats", errorstats_section},
    {"cluster", "Cluster", [](Engine&, InfoFields out) { out.add("cluster_enabled", 0); }},
    {"stele", "Stele", host_section<&Host::stele_info>},
    {"keyspace", "Keyspace", keyspace_section},
};

}  // namespace

std::string info_text(Engine& engine, resp::Args sections) {
  const auto named = [&](std::string_view name) {
    return std::any_of(sections.begin(), sections.end(),
                       [name](std::string_view word) { return resp::is_word(word, name); });
  };
  const bool all = named("all") || named("everything");
  const bool defaults = sections.empty() || named("default");
  std::string text;
  for (const InfoSection& section : kInfoSections) {
    if (!all && !(defaults && section.by_default) && !named(section.name)) continue;
    text += fmt::format("{}# {}\r\n", text.empty() ? "" : "\r\n", section.title);
    section.write(engine, InfoFields(text));
  }
  return text;
}

}  // namespace stele::server
