#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/cluster/etcd_settings.h"
#include "common/net/tls_settings.h"

namespace stele::cluster::tool {

enum class Command : uint8_t { kCreate, kStatus, kRebalance, kDrain, kFailover, kForget };

struct Options {
  EtcdSettings etcd;
  net::TlsSettings tls;  // for the servers
  uint64_t wait_seconds = 0;
  uint64_t stall_seconds = 60;

  Command command = Command::kStatus;
  std::string name;  // of a server
  size_t shard = 0;
  uint64_t shards = 0;
  uint64_t copies = 0;
  uint64_t failover_ms = 0;  // zero: not given
  bool json = false;
  bool force = false;
};

// Empty after --help or --version. Throws settings::Error.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace stele::cluster::tool
