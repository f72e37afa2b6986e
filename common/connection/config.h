// Where a program listens, whom it lets in, and how much one client may ask of it. The names and
// defaults are Redis's wherever Redis has the setting.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/net/tls_settings.h"

namespace stele::net {
class Tls;
}

namespace stele::connection {

// A client is closed at once past `hard_bytes`, or after `soft_seconds` past `soft_bytes`. Zero
// turns a bound off.
struct OutputLimit {
  uint64_t hard_bytes = 0;
  uint64_t soft_bytes = 0;
  uint64_t soft_seconds = 0;
};

// At most one of the two is not zero. If both are, there is no bound.
struct ClientMemoryLimit {
  uint64_t bytes = 0;
  uint64_t percent = 0;  // of maxmemory
};

struct Config {
  // As in redis.conf: "*" and "::*" are wildcards, and a leading "-" makes an address optional.
  std::vector<std::string> bind = {"127.0.0.1"};
  uint16_t port = 0;  // zero: no TCP listener
  std::string unixsocket;
  uint32_t unixsocketperm = 0;  // zero: as the umask gives

  net::TlsSettings tls;
  // Not a setting: the process's certificates, for CONFIG SET to replace. Null in the simulator.
  std::shared_ptr<net::Tls> certificates;

  // For the connections between Stele's own programs.
  std::string fabric_writes = "auto";
  uint64_t fabric_write_memory = 128ULL << 20;

  std::string requirepass;
  bool protected_mode = true;

  uint64_t maxclients = 10'000;
  uint64_t timeout_seconds = 0;  // closes idle clients
  uint64_t proto_max_bulk_len = 512ULL << 20;
  uint64_t client_query_buffer_limit = 1ULL << 30;
  // Redis leaves this one unbounded. The bound leaves room for several of the largest values.
  OutputLimit normal_output = {2ULL << 30, 0, 0};
  OutputLimit pubsub_output = {32ULL << 20, 8ULL << 20, 60};
  ClientMemoryLimit maxmemory_clients;
};

}  // namespace stele::connection
