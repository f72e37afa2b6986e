#include "proxy/frontend/cluster_commands.h"

#include <fmt/core.h>

#include "common/connection/handshake.h"
#include "common/connection/words.h"
#include "common/protocol/slots.h"

namespace stele::proxy {
namespace {

constexpr int64_t kLastSlot = protocol::kSlotCount - 1;

struct ClusterNode {
  std::string host;
  int64_t port;
  std::string id;  // the same at every start
};

ClusterNode node_for(const Config& config, const connection::Identity& client) {
  std::string_view host = client.local_address;
  host = host.ends_with(":0") ? "127.0.0.1" : host.substr(0, host.rfind(':'));
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  if (!config.cluster_announce_ip.empty()) host = config.cluster_announce_ip;
  const net::TlsSettings& tls = config.connections.tls;
  const bool by_tls = tls.accepts() && client.local_address.ends_with(fmt::format(":{}", tls.port));
  uint64_t port = by_tls ? tls.port : config.connections.port;
  if (config.cluster_announce_port != 0) port = config.cluster_announce_port;
  ClusterNode node{std::string(host), static_cast<int64_t>(port)};
  for (int part = 0; part < 5; ++part) {
    const std::string seed = fmt::format("{} {} {}", part, host, port);
    node.id += fmt::format("{:08x}", static_cast<uint32_t>(std::hash<std::string>()(seed)));
  }
  return node;
}

void write_cluster_slots(const ClusterNode& node, resp::Writer reply) {
  reply.array(1);
  reply.array(3);
  reply.integer(0);
  reply.integer(kLastSlot);
  reply.array(4);
  reply.bulk(node.host);
  reply.integer(node.port);
  reply.bulk(node.id);
  reply.map(0);
}

void write_cluster_shards(const ClusterNode& node, resp::Writer reply) {
  const auto text = [&](std::string_view name, std::string_view value) {
    reply.bulk(name);
    reply.bulk(value);
  };
  const auto number = [&](std::string_view name, int64_t value) {
    reply.bulk(name);
    reply.integer(value);
  };
  reply.array(1);
  reply.map(2);
  reply.bulk("slots");
  reply.array(2);
  reply.integer(0);
  reply.integer(kLastSlot);
  reply.bulk("nodes");
  reply.array(1);
  reply.map(7);
  text("id", node.id);
  number("port", node.port);
  text("ip", node.host);
  text("endpoint", node.host);
  text("role", "master");
  number("replication-offset", 0);
  text("health", "online");
}

void write_cluster_info(resp::Writer reply) {
  reply.verbatim(fmt::format(
      "cluster_state:ok\r\ncluster_slots_assigned:{0}\r\ncluster_slots_ok:{0}\r\n"
      "cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:1\r\ncluster_size:1\r\n"
      "cluster_current_epoch:0\r\ncluster_my_epoch:0\r\ncluster_stats_messages_sent:0\r\n"
      "cluster_stats_messages_received:0\r\ntotal_cluster_links_buffer_limit_exceeded:0\r\n",
      protocol::kSlotCount));
}

void write_cluster_help(resp::Writer reply) {
  constexpr std::string_view kLines[] = {
      "CLUSTER <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
      "INFO, LINKS, MYID, NODES, SHARDS, SLOTS",
      "    Describe the one node that this proxy plays.",
      "COUNT-FAILURE-REPORTS <node>, REPLICAS <node>",
      "    There are none.",
      "KEYSLOT <key>",
      "    A key's slot."};
  reply.array(std::size(kLines));
  for (const std::string_view line : kLines) reply.status(line);
}

}  // namespace

void answer_cluster_command(const Config& config, const connection::Identity& client,
                            const Request& request, resp::Writer reply) {
  if (!config.cluster_emulation) return reply.error(connection::kNoClusterError);
  if (!request.command->name.starts_with("cluster|")) return reply.ok();
  if (request.is("cluster|keyslot")) return reply.integer(protocol::slot_of(request.args[2]));
  if (request.is("cluster|info")) return write_cluster_info(reply);
  if (request.is("cluster|links")) return reply.array(0);
  if (request.is("cluster|help")) return write_cluster_help(reply);

  const ClusterNode node = node_for(config, client);
  if (request.is("cluster|myid")) return reply.bulk(node.id);
  if (request.is("cluster|slots")) return write_cluster_slots(node, reply);
  if (request.is("cluster|shards")) return write_cluster_shards(node, reply);
  if (request.is("cluster|nodes")) {
    // There is no bus, so its port is given as zero.
    return reply.verbatim(fmt::format("{} {}:{}@0 myself,master - 0 0 0 connected 0-{}\n", node.id,
                                      node.host, node.port, kLastSlot));
  }
  const bool counts = request.is("cluster|count-failure-reports");
  if (counts || request.is("cluster|replicas") || request.is("cluster|slaves")) {
    if (request.args[2] == node.id) return counts ? reply.integer(0) : reply.array(0);
    return reply.error(fmt::format("ERR Unknown node {}", connection::quotable(request.args[2])));
  }
  reply.error(fmt::format("ERR '{}' is not available: this proxy only plays a cluster of one node",
                          request.command->name));
}

}  // namespace stele::proxy
