#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/acl/user.h"
#include "common/base/time.h"
#include "common/connection/config.h"
#include "common/net/address.h"
#include "common/protocol/capabilities.h"
#include "common/protocol/topology.h"

namespace stele::proxy {

struct ServerConfig {
  // Another server of this one's cluster, reached in the same way. Its port may be zero.
  ServerConfig peer(const protocol::ServerAddress& other) const {
    return {{other.host, address.tls ? other.tls_port : other.port, address.tls}, password, user};
  }

  net::Address address;
  std::optional<std::string> password;  // this and the next from a redis:// URL
  std::optional<std::string> user;
};

struct Config {
  connection::Config connections = {.port = 6379};
  std::string loglevel = "notice";

  std::vector<ServerConfig> servers = {{.address = {"127.0.0.1", 6380}}};
  std::string server_user;  // empty: the default one
  std::optional<std::string> server_password;
  // How long a server may stay silent before its commands fail.
  uint64_t server_timeout_ms = 5000;

  std::string fabric = "auto";
  std::string device;
  uint64_t read_timeout_ms = 250;  // a one-sided read's deadline
  bool verify_checksums = true;    // not a setting: the simulator turns the backstop off
  // Likewise: without the index, it stands in for a proxy of the first release.
  protocol::Capabilities capabilities = protocol::Capabilities::all();

  uint64_t threads = 1;
  // Both budgets are for the whole process, split evenly among its threads.
  uint64_t descriptor_cache_bytes = 128ULL << 20;
  uint64_t near_cache_bytes = 256ULL << 20;
  bool zero_copy = true;

  bool cluster_emulation = false;
  // What cluster clients are told to connect to. Empty and zero: the address that they reached.
  std::string cluster_announce_ip;
  uint64_t cluster_announce_port = 0;

  bool bypass = true;
  uint64_t bypass_memory_bytes = 256ULL << 20;  // for the whole process
  uint64_t bypass_spin_us = 100;

  int64_t server_timeout_ns() const {
    return static_cast<int64_t>(server_timeout_ms) * kMillisecond;
  }
  // For how long a cluster's shard may be without a primary before its commands fail.
  int64_t shard_timeout_ns() const { return 2 * server_timeout_ns(); }
  // TLS does not cover one-sided reads, so only a fabric that was named may leave the host.
  bool reads_on_host_only(const ServerConfig& server) const {
    return server.address.tls && fabric == "auto";
  }
  std::string_view user_for(const ServerConfig& server) const {
    if (server.user) return *server.user;
    return server_user.empty() ? acl::kDefaultUser : server_user;
  }
  const std::string& password_for(const ServerConfig& server) const {
    if (server.password) return *server.password;
    return server_password ? *server_password : connections.requirepass;
  }
};

}  // namespace stele::proxy
