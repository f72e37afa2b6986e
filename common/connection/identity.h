// What the server and the proxy both know of a client connection.
#pragma once

#include <cstdint>
#include <string>

#include "common/commands/table.h"
#include "common/resp/writer.h"

namespace stele::connection {

struct Identity {
  uint64_t id = 0;
  int db = 0;
  resp::Protocol protocol = resp::Protocol::kResp2;
  bool authenticated = false;  // true from the start if there is no password
  bool no_evict = false;       // spared by maxmemory-clients

  std::string name;
  std::string library_name;
  std::string library_version;
  std::string address;
  std::string local_address;

  int64_t created_ns = 0;
  int64_t active_ns = 0;
  const commands::Command* last_command = nullptr;
};

// The modes that a client has put its connection into, which tie it to one server.
struct Modes {
  int64_t channels = 0;
  int64_t patterns = 0;
  int64_t queued = -1;  // commands since MULTI; negative outside a transaction
  bool watching = false;
  bool muted = false;  // CLIENT REPLY OFF or SKIP

  bool subscribed() const { return channels > 0 || patterns > 0; }
  bool none() const { return !subscribed() && queued < 0 && !watching && !muted; }
};

// One line of CLIENT LIST.
struct ClientReport {
  Identity identity;
  Modes modes;
  bool blocked = false;
  size_t input_bytes = 0;
  size_t output_bytes = 0;
  bool bypassed = false;
};

}  // namespace stele::connection
