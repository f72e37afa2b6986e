#include "common/protocol/topology.h"

#include <fmt/core.h>

#include "common/resp/reply_parser.h"
#include "common/resp/writer.h"

namespace stele::protocol {
namespace {

std::optional<uint16_t> read_port(resp::ReplyReader& reader) {
  const int64_t port = reader.integer().value_or(-1);
  return port >= 0 && port <= UINT16_MAX ? std::optional<uint16_t>(port) : std::nullopt;
}

std::optional<Topology::Shard> read_shard(resp::ReplyReader& reader) {
  const auto epoch = reader.integer();
  const auto ranges = reader.bulk();
  const auto servers = reader.integer();
  if (!epoch || !ranges || !servers) return std::nullopt;
  const auto slots = ranges->empty() ? SlotSet() : parse_slots(*ranges);
  if (!slots) return std::nullopt;
  Topology::Shard shard{*epoch, *slots, {}};
  for (int64_t i = 0; i < *servers; ++i) {
    const auto host = reader.bulk();
    const auto port = read_port(reader);
    const auto tls_port = read_port(reader);
    if (!host || !port || !tls_port) return std::nullopt;
    shard.servers.push_back({std::string(*host), *port, *tls_port});
  }
  return shard;
}

}  // namespace

std::string format_topology(const Topology& topology) {
  resp::Output output;
  resp::Writer writer(output, resp::Protocol::kResp2);
  writer.bulk(topology.cluster_id);
  writer.integer(topology.version);
  writer.integer(std::ssize(topology.shards));
  for (const Topology::Shard& shard : topology.shards) {
    writer.integer(shard.epoch);
    writer.bulk(format_slots(shard.slots));
    writer.integer(std::ssize(shard.servers));
    for (const ServerAddress& server : shard.servers) {
      writer.bulk(server.host);
      writer.integer(server.port);
      writer.integer(server.tls_port);
    }
  }
  return output.take_string();
}

// What follows the shards is left for later versions.
std::optional<Topology> parse_topology(std::string_view text) {
  resp::ReplyReader reader(text);
  const auto cluster_id = reader.bulk();
  const auto version = reader.integer();
  const auto shards = reader.integer();
  if (!cluster_id || !version || !shards || *shards > int64_t{kMaxShards}) return std::nullopt;
  Topology topology{std::string(*cluster_id), *version, {}};
  SlotSet owned;
  for (int64_t i = 0; i < *shards; ++i) {
    std::optional<Topology::Shard> shard = read_shard(reader);
    if (!shard || (owned & shard->slots).any()) return std::nullopt;
    owned |= shard->slots;
    topology.shards.push_back(std::move(*shard));
  }
  return topology;
}

void write_topology_push(resp::Output& output, std::string_view topology) {
  resp::Writer push(output, resp::Protocol::kResp3);
  push.push(2);
  push.bulk("map");
  push.bulk(topology);
}

std::optional<Topology> parse_topology_push(std::string_view push) {
  resp::ReplyReader reader(push);
  if (!reader.next() || reader.bulk() != "map") return std::nullopt;
  return parse_topology(reader.bulk().value_or(""));
}

void write_redirection(resp::Output& output, std::string_view topology) {
  output.append(fmt::format("{}{}\r\n{}\r\n", kRedirectionType, topology.size(), topology));
}

std::optional<Topology> parse_redirection(std::string_view reply) {
  const std::optional<resp::Token> token = resp::ReplyReader(reply).next();
  if (!token || token->type != kRedirectionType) return std::nullopt;
  return parse_topology(token->text);
}

}  // namespace stele::protocol
