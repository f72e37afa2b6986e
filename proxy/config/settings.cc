#include "proxy/config/settings.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "common/settings/common.h"
#include "common/settings/load.h"

namespace stele::proxy {
namespace {

settings::Value server_list_value(std::vector<ServerConfig>& field) {
  const auto set = [&field](std::string_view given) {
    const std::vector<std::string_view> items = settings::split_list(given);
    if (items.empty()) throw settings::Error("expected HOST:PORT or a redis:// URL");
    for (const std::string_view item : items) {
      settings::ServerUrl url = settings::parse_server(item);
      field.push_back({std::move(url.address), std::move(url.password), std::move(url.user)});
    }
  };
  const auto get = [&field] {
    std::string addresses;
    for (const ServerConfig& server : field) {
      addresses.append(addresses.empty() ? "" : ",");
      addresses.append(server.address.tls ? "rediss://" : "").append(server.address.text());
    }
    return addresses;
  };
  return {.form = "HOST:PORT",
          .set = set,
          .get = get,
          .several_words = true,
          .secret = true,
          .clear = [&field] { field.clear(); }};
}

settings::Value host_value(std::string& field) {
  const auto set = [&field](std::string_view given) {
    const auto fits = [](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
             std::string_view(".:-_").find(c) != std::string_view::npos;
    };
    if (!std::ranges::all_of(given, fits))
      throw settings::Error("expected an IP address or a host name");
    field = given;
  };
  return {"HOST", set, [&field] { return field; }};
}

settings::Table settings_of(Config& config) {
  using settings::count;
  using settings::kAtStart;
  using settings::kUnbounded;
  constexpr uint64_t kHourMs = 3'600'000;
  const auto store_password = [&config](std::string_view given) { config.server_password = given; };
  return settings::with_common_settings(
      config.connections, config.loglevel,
      {
          {"server", server_list_value(config.servers), kAtStart,
           "A server, or its redis:// or rediss:// URL; repeat for each shard or seed"},
          {"server-user", settings::text(config.server_user, "NAME"), kAtStart,
           "The ACL user that it logs in to them as, if not default"},
          {"server-password", settings::password(store_password), kAtStart,
           "The servers' password, if it is not requirepass"},
          {"server-password-file", settings::password_file(store_password), kAtStart,
           "A file that holds it"},
          {"server-timeout-ms", count(config.server_timeout_ms, 1, kHourMs), kAtStart,
           "Silence from a server that fails its commands"},
          {"fabric", settings::fabric_choice(config.fabric), kAtStart,
           "auto, none, local, efa, srd, verbs, shm or tcp"},
          {"device", settings::text(config.device, "NAME"), kAtStart,
           "Use only this NIC; otherwise threads spread over all"},
          {"read-timeout-ms", count(config.read_timeout_ms, 1, kHourMs), kAtStart,
           "Wait for a one-sided read before falling back"},
          {"threads", count(config.threads, 1, 256), kAtStart, "Event loops"},
          {"descriptor-cache", settings::size(config.descriptor_cache_bytes, 0, 64ULL << 30),
           kAtStart, "Memory for remembering where values lie"},
          {"near-cache", settings::size(config.near_cache_bytes, 0, kUnbounded), kAtStart,
           "Memory for hot large values; 0 turns it off"},
          {"zero-copy", settings::yes_or_no(config.zero_copy), kAtStart,
           "Hand large values to sockets as pages"},
          {"cluster-emulation", settings::yes_or_no(config.cluster_emulation), kAtStart,
           "Look like a Redis Cluster of one node"},
          {"cluster-announce-ip", host_value(config.cluster_announce_ip), kAtStart,
           "The host that it names, if not the one that clients reach"},
          {"cluster-announce-port", count(config.cluster_announce_port, 0, UINT16_MAX), kAtStart,
           "Likewise the port"},
          {"bypass", settings::yes_or_no(config.bypass), kAtStart,
           "Share memory with programs under stele-run"},
          {"bypass-memory", settings::size(config.bypass_memory_bytes, 0, 16ULL << 30), kAtStart,
           "The most of it, at 580 KB a connection"},
          {"bypass-spin-us", count(config.bypass_spin_us, 1, 1'000'000), kAtStart,
           "How long to spin for such a program's next request"},
      });
}

bool names_this_proxy(const net::Address& server, const connection::Config& connections) {
  const std::string host = server.host == "localhost" ? "127.0.0.1" : server.host;
  const auto takes_host = [&host](const std::string& bound) {
    return bound == host || (host == "127.0.0.1" && (bound == "*" || bound == "0.0.0.0"));
  };
  return (server.port == connections.port || server.port == connections.tls.port) &&
         std::any_of(connections.bind.begin(), connections.bind.end(), takes_host);
}

void check_config(const Config& config) {
  settings::check_listening(config.connections);
  for (const ServerConfig& server : config.servers) {
    if (names_this_proxy(server.address, config.connections)) {
      throw settings::Error("server " + server.address.text() + " is this proxy's own address",
                            "name the port of stele-server, which is 6380 by default");
    }
  }
}

}  // namespace

std::optional<Config> load_config(int argc, char** argv) {
  constexpr settings::Program kProgram = {
      "stele-proxy", "Looks like Redis, and answers GET with one-sided reads of stele-server."};
  Config config;
  const auto check = [&config] {
    config.connections.tls.to_servers = std::ranges::any_of(
        config.servers, [](const ServerConfig& server) { return server.address.tls; });
    config.connections.tls.replication = false;  // a server's, in a file that both programs read
    check_config(config);
  };
  if (!settings::load(kProgram, settings_of(config), check, argc, argv)) return std::nullopt;
  return config;
}

}  // namespace stele::proxy
