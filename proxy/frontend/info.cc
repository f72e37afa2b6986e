#include "proxy/frontend/info.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "common/base/version.h"
#include "common/bypass/link.h"
#include "common/resp/reply_parser.h"
#include "proxy/frontend/info_text.h"
#include "rdma/fabrics.h"

namespace stele::proxy {
namespace {

std::string joined(const std::set<std::string>& names, std::string_view separator) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : separator).append(name);
  return text.empty() ? "none" : text;
}

std::string_view lease_word(bool any_session, bool all_running) {
  if (!any_session) return "none";
  return all_running ? "valid" : "expired";
}

std::string describe_reads(const ReadStats& stats) {
  ReadStats::Counts all;
  std::string lines;
  for (const commands::Command& command : commands::all_commands()) {
    const ReadStats::Counts& counts = stats.by_command[command.id];
    if (counts.one_sided() + counts.at_server() == 0) continue;
    all.add(counts);
    lines += fmt::format("readstat_{}:one_sided={},server={}", command.name, counts.one_sided(),
                         counts.at_server());
    for (size_t i = 0; i < kFallbackNames.size(); ++i) {
      if (counts.by_reason[i] > 0)
        lines += fmt::format(",{}={}", kFallbackNames[i], counts.by_reason[i]);
    }
    lines += "\r\n";
  }
  const uint64_t reads = std::max<uint64_t>(all.one_sided() + all.at_server(), 1);
  return fmt::format("one_sided_reads:{}\r\nserver_reads:{}\r\none_sided_share:{:.4f}\r\n{}",
                     all.one_sided(), all.at_server(),
                     static_cast<double>(all.one_sided()) / static_cast<double>(reads), lines);
}

std::string describe_bypass(const std::optional<BypassStats>& bypass) {
  const BypassStats stats = bypass.value_or(BypassStats{});
  return fmt::format(
      "bypass:{}\r\nbypass_clients:{}\r\nbypass_memory_bytes:{}\r\nbypass_input_bytes:{}\r\n"
      "bypass_output_bytes:{}\r\nbypass_refused:{}\r\n",
      bypass ? "yes" : "no", stats.links, stats.links * sizeof(bypass::Link), stats.input_bytes,
      stats.output_bytes, stats.refused);
}

int64_t replicas_in(std::string_view info) {
  constexpr std::string_view kField = "\r\nconnected_slaves:";
  const size_t start = info.find(kField);
  if (start == std::string_view::npos) return protocol::kMaxCopies;
  info.remove_prefix(start + kField.size());
  return resp::parse_integer(info.substr(0, info.find('\r'))).value_or(0);
}

void put_in_proxy_share(InfoText& info, const ProxyReport& report) {
  const Stats& stats = report.stats;
  info.set("tcp_port", report.port);
  info.set("connected_clients", report.clients);
  info.add("blocked_clients", static_cast<int64_t>(report.paused_clients));
  if (report.cluster_emulation) {
    info.set("redis_mode", "cluster");
    info.set("cluster_enabled", 1);
  }
  info.set("maxclients", report.maxclients);
  info.set("total_connections_received", stats.connections);
  info.set("rejected_connections", stats.rejected_connections);
  info.set("total_net_input_bytes", stats.input_bytes);
  info.set("total_net_output_bytes", stats.output_bytes);
  info.set("mem_clients_normal", report.client_bytes);
  info.add("evicted_clients", static_cast<int64_t>(stats.evicted_clients));
  info.add("keyspace_hits", stats.hits);
  info.add("keyspace_misses", stats.misses);
  info.add("total_commands_processed",
           std::accumulate(stats.calls.begin(), stats.calls.end(), int64_t{0}));
  for (const commands::Command& command : commands::all_commands()) {
    const auto [rejected, failed] = report.errors.by_command[command.id];
    if (stats.calls[command.id] == 0 && rejected == 0 && failed == 0) continue;
    info.add_calls(command.name, stats.calls[command.id], rejected, failed);
  }
  for (const auto& [code, count] : report.errors.by_code) info.add_errors(code, count);
}

}  // namespace

void ProxyReport::add_reader(const Reader& reader, int64_t now_ns) {
  descriptors += reader.descriptors();
  near_cache_bytes += reader.near_cache_bytes();
  reads += reader.sessions().read_counts();

  // A server counts each fetched key as a GET, even if it was part of an MGET or was thrown away.
  const FetchCounts& fetched = reader.fetch_counts();
  stats.hits -= static_cast<int64_t>(fetched.hits);
  stats.misses -= static_cast<int64_t>(fetched.misses);
  stats.calls[commands::find_command("get")->id] -=
      static_cast<int64_t>(fetched.hits + fetched.misses);

  const ClusterMap& map = reader.sessions().map();
  if (map.followed()) {
    map_version =
        std::exchange(in_cluster, true) ? std::min(map_version, map.version()) : map.version();
    cluster_id = map.topology().cluster_id;
  }
  servers.resize(map.followed() ? map.topology().shards.size() : reader.sessions().size());
  for (size_t shard = 0; shard < servers.size(); ++shard) {
    Server& server = servers[shard];
    const Session& session = reader.sessions()[shard];
    FabricPort* fabric = session.port();
    const protocol::Topology::Shard& mapped = map.shard(shard);
    server.address = session.address().host.empty() ? "none" : session.address().text();
    server.slots = protocol::format_slots(map.followed() ? mapped.slots
                                                         : session.connection().greeting().slots);
    server.idle = map.followed() && mapped.slots.none();
    server.epoch = mapped.epoch;
    server.copies = mapped.servers.size();
    server.fabrics.emplace(fabric != nullptr ? fabric->endpoint().name() : "none");
    server.up &= session.ready();
    server.any_session |= fabric != nullptr;
    server.all_leases_running &= session.lease().running(now_ns);
  }
}

std::string ProxyReport::stele_section() const {
  std::set<std::string> fabrics;
  bool any_session = false;
  bool all_running = true;
  bool all_up = true;
  size_t shards = 0;
  std::string server_lines;
  for (size_t i = 0; i < servers.size(); ++i) {
    const Server& server = servers[i];
    if (server.idle) continue;
    ++shards;
    all_up &= server.up;
    fabrics.insert(server.fabrics.begin(), server.fabrics.end());
    any_session |= server.any_session;
    all_running &= server.all_leases_running;
    std::string slots = server.slots;
    std::replace(slots.begin(), slots.end(), ',', '+');
    server_lines +=
        fmt::format("server{}:address={},state={},fabric={},lease={},slots={}", i, server.address,
                    server.up ? "up" : "down", joined(server.fabrics, "+"),
                    lease_word(server.any_session, server.all_leases_running), slots);
    if (in_cluster) server_lines += fmt::format(",epoch={},copies={}", server.epoch, server.copies);
    server_lines += "\r\n";
  }
  if (in_cluster) {
    server_lines.insert(
        0,
        fmt::format(
            "cluster_id:{}\r\ncluster_map_version:{}\r\ncluster_shards:{}\r\ncluster_state:{}\r\n",
            cluster_id, map_version, shards, all_up ? "ok" : "fail"));
  }
  fabrics.erase("none");

  const ReadStats::Counts& gets = stats.reads.get_keys;
  std::string text = fmt::format(
      "# Stele\r\nproxy_version:{}\r\nproxy_threads:{}\r\nfabric:{}\r\nfake_device:{:d}\r\n"
      "lease_state:{}\r\none_sided_gets:{}\r\nnear_cache_gets:{}\r\nfallback_gets:{}\r\n",
      kVersion, threads, joined(fabrics, ","), rdma::fake_device_loaded(),
      lease_word(any_session, all_running), gets.one_sided(), stats.reads.near_cache_gets,
      gets.at_server());
  for (size_t i = 0; i < static_cast<size_t>(Fallback::kCommand); ++i) {
    text += fmt::format("fallback_{}:{}\r\n", kFallbackNames[i], gets.by_reason[i]);
  }
  text += describe_reads(stats.reads);
  text += fmt::format("proxy_keyspace_hits:{}\r\nproxy_keyspace_misses:{}\r\n", stats.hits,
                      stats.misses);
  text += fmt::format(
      "fabric_reads:{}\r\nfabric_read_bytes:{}\r\nfabric_doorbells:{}\r\nfabric_read_errors:{}\r\n"
      "descriptors:{}\r\nnear_cache_bytes:{}\r\nsilent_connections:{}\r\n",
      reads.reads, reads.bytes, reads.doorbells, reads.errors, descriptors, near_cache_bytes,
      silent_connections);
  return text + streams.info() + describe_bypass(bypass) + server_lines;
}

void merge_info(Parts parts, const ProxyReport& report, bool with_stele, resp::Writer reply) {
  InfoText info;
  bool any = false;
  // The first has its replicas listed, so that is the one with the fewest.
  std::vector<std::string_view> ordered(parts.begin(), parts.end());
  if (report.in_cluster) std::ranges::stable_sort(ordered, {}, replicas_in);
  for (const std::string_view part : ordered) {
    const std::optional<resp::Token> token = resp::ReplyReader(part).next();
    if (!token || (token->type != '$' && token->type != '=')) continue;
    any = true;
    // A verbatim string starts with "txt:".
    info.absorb(
        token->text.substr(token->type == '=' ? std::min<size_t>(4, token->text.size()) : 0));
  }
  if (!any) return reply.output().append(parts.front());
  for (size_t i = replicas_in(ordered.front()); report.in_cluster && i < protocol::kMaxCopies; ++i)
    info.drop(fmt::format("slave{}", i));
  put_in_proxy_share(info, report);
  info.drop_section("Stele");
  std::string text = info.render();
  if (with_stele) text.append(text.empty() ? "" : "\r\n").append(report.stele_section());
  reply.verbatim(text);
}

}  // namespace stele::proxy
