#include "server/config/cluster_settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cluster/settings.h"
#include "common/cluster/state.h"
#include "common/net/socket_address.h"
#include "common/settings/file.h"
#include "server/config/users.h"

namespace stele::server {
namespace {

constexpr std::string_view kNoReplicas = "only a server in a cluster has replicas";

settings::Value name_value(std::string& field) {
  const auto set = [&field](std::string_view given) {
    if (!given.empty() && !cluster::is_valid_name(given)) {
      throw settings::Error(
          "expected up to 255 letters, digits, '.', '_' and '-', starting with a letter or a "
          "digit");
    }
    field = given;
  };
  return {"NAME", set, [&field] { return field; }};
}

settings::Value announce_value(std::string& field) {
  const auto set = [&field](std::string_view given) {
    if (!given.empty()) settings::parse_address(given);
    field = given;
  };
  return {"HOST[:PORT]", set, [&field] { return field; }};
}

settings::Value min_replicas_value(ClusterConfig& config, bool running) {
  const auto set = [&config, running](std::string_view given) {
    const int64_t replicas = settings::parse_in_range(given, 0, INT32_MAX);
    if (replicas > 0 && running && !config.enabled())
      throw settings::Error(std::string(kNoReplicas));
    config.min_replicas_to_write = static_cast<uint64_t>(replicas);
  };
  return {"N", set, [&config] { return std::to_string(config.min_replicas_to_write); }};
}

// The kernel's id, and not /etc/machine-id: all containers on a machine see the same one, and no
// two machines that were made from one image do. No server outlives the boot that changes it.
std::string this_machines_id() {
  constexpr char kPath[] = "/proc/sys/kernel/random/boot_id";
  try {
    return "host-" + settings::read_text(kPath).substr(0, 8);
  } catch (const settings::Error& error) {
    throw settings::Error(fmt::format("{}: {}", kPath, error.what()), "set host-id");
  }
}

bool is_wildcard(const std::string& host) {
  const net::Resolved numeric = net::resolve({host}, /*numeric_only=*/true);
  const std::string plain = numeric.addresses.empty() ? host : numeric.addresses[0].numeric().host;
  return plain.ends_with('*') || plain == "0.0.0.0" || plain == "::";
}

bool is_loopback(const std::string& host) {
  const net::Resolved numeric = net::resolve({host}, /*numeric_only=*/true);
  return numeric.addresses.empty() ? host == "localhost" : numeric.addresses[0].is_loopback();
}

// The address that it binds, if that is one for others to dial.
std::string bound_host(const Config& config) {
  constexpr char kAdvice[] = "set announce to the address at which the others reach it";
  std::vector<std::string> hosts = config.connections.bind;
  std::erase_if(hosts, [](const std::string& host) { return host.starts_with('-'); });
  if (hosts.empty() || std::ranges::any_of(hosts, is_wildcard)) {
    throw settings::Error("bind names no single address of this server", kAdvice);
  }
  const auto outer = std::ranges::find_if_not(hosts, is_loopback);
  if (outer != hosts.end()) return *outer;
  if (!std::ranges::all_of(config.cluster.etcd.endpoints, is_loopback, &net::Address::host)) {
    throw settings::Error("etcd is on another host, but this server listens only on loopback",
                          fmt::format("bind another address, or {}", kAdvice));
  }
  return hosts.front();
}

protocol::ServerAddress address_of(const Config& config) {
  const connection::Config& connections = config.connections;
  protocol::ServerAddress address{"", connections.port, connections.tls.port};
  if (connections.bind.empty() || (address.port == 0 && address.tls_port == 0)) {
    throw settings::Error("a server in a cluster needs a port or a tls-port");
  }
  if (config.cluster.announce.empty()) {
    address.host = bound_host(config);
  } else {
    uint16_t& port = address.port != 0 ? address.port : address.tls_port;
    const net::Address announced = settings::parse_address(config.cluster.announce, port);
    address.host = announced.host;
    port = announced.port;
  }
  if (is_wildcard(address.host) || address.host.size() > cluster::kMaxTextBytes ||
      printable(address.host) != address.host) {
    throw settings::Error(fmt::format("others cannot dial '{}'", address.host),
                          "set announce to one address or name of this server");
  }
  return address;
}

void check_others_get_in(const Config& config) {
  const connection::Config& connections = config.connections;
  if (connections.tls.replication && !connections.tls.accepts()) {
    throw settings::Error(
        "with tls-replication yes, servers in a cluster dial each other's tls-port", "set one");
  }
  if (is_loopback(config.cluster.address.host)) return;
  if (std::ranges::all_of(connections.bind, [](const std::string& host) {
        return is_loopback(host.substr(host.starts_with('-') ? 1 : 0));
      })) {
    log::warning("it announces {}, but listens only on loopback; see bind",
                 config.cluster.announce);
  }
  const auto is_open = [](const acl::User& user) {
    return user.name == acl::kDefaultUser && user.open();
  };
  if (connections.protected_mode && std::ranges::any_of(configured_users(config), is_open)) {
    throw settings::Error("in protected mode, it would refuse the cluster's other servers",
                          "set requirepass, or protected-mode no");
  }
}

}  // namespace

settings::Table cluster_settings(ClusterConfig& config, bool running) {
  using settings::kAtStart;
  settings::Table table = cluster::etcd_table(config.etcd);
  table.insert(table.begin() + 1,
               {{"name", name_value(config.name), kAtStart, "This server's name in the cluster"},
                {"host-id", name_value(config.host_id), kAtStart,
                 "Copies never share one; by default the machine's"},
                {"announce", announce_value(config.announce), kAtStart,
                 "Where others reach it, if not where it binds"},
                {"min-replicas-to-write", min_replicas_value(config, running), settings::kLive,
                 "Refuse writes while its shard has fewer", "min-slaves-to-write"}});
  return table;
}

void complete_cluster_settings(Config& config) {
  ClusterConfig& cluster = config.cluster;
  if (!cluster.enabled()) {
    if (cluster.min_replicas_to_write > 0) {
      throw settings::Error(fmt::format("min-replicas-to-write: {}", kNoReplicas),
                            "set etcd, or remove the setting to run without it");
    }
    if (!cluster.name.empty() || !cluster.host_id.empty() || !cluster.announce.empty()) {
      log::warning("name, host-id and announce have no effect without etcd; this server is alone");
    }
    return;
  }
  cluster::check_etcd_settings(cluster.etcd);
  if (cluster.name.empty()) {
    throw settings::Error("a server in a cluster needs a name", "set one that no other has");
  }
  if (!config.slots.all()) {
    throw settings::Error("slots cannot be set with etcd", "stele-cluster gives them out");
  }
  if (config.replication.primary) {
    throw settings::Error("replicaof cannot be set with etcd",
                          "a cluster chooses its own replicas");
  }
  if (cluster.host_id.empty()) cluster.host_id = this_machines_id();
  cluster.address = address_of(config);
  // With no plain port, it dials the others by TLS too.
  config.connections.tls.to_servers = config.connections.port == 0;
  check_others_get_in(config);
}

}  // namespace stele::server
