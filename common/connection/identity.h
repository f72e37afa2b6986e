// What the server and the proxy both know of a client connection.
#pragma once

#include <cstdint>
#include <string>

#include "common/acl/users.h"
#include "common/commands/table.h"
#include "common/resp/writer.h"

namespace stele::connection {

struct Identity {
  uint64_t id = 0;
  int db = 0;
  resp::Protocol protocol = resp::Protocol::kResp2;
  bool authenticated = false;  // true from the start if the default user is open
  bool no_evict = false;       // spared by maxmemory-clients
  bool is_primary = false;     // the link to the server's primary
  bool in_cluster = false;     // its proxy plays a Redis Cluster
  acl::UserRef user;           // null only for a client of the server's own, which may do anything

  std::string name;
  std::string library_name;
  std::string library_version;
  std::string address;
  std::string local_address;

  int64_t created_ns = 0;
  int64_t active_ns = 0;
  const commands::Command* last_command = nullptr;
};

// The options of CLIENT TRACKING, but for its prefixes.
struct TrackingMode {
  bool on = false;
  bool broadcast = false;
  bool opt_in = false;
  bool opt_out = false;
  bool no_loop = false;
  bool caching = false;  // CLIENT CACHING has made an exception of the next command
  bool broken_redirect = false;
  int64_t redirect = 0;  // the client that gets the invalidations; zero: this one

  // Whether the server must remember the keys that the next command reads.
  bool remembers_keys() const {
    return on && !broadcast && (opt_in ? caching : !(opt_out && caching));
  }
};

// The modes that a client has put its connection into, which tie it to a server's connection.
struct Modes {
  int64_t channels = 0;
  int64_t patterns = 0;
  int64_t shard_channels = 0;
  int64_t queued = -1;  // commands since MULTI; negative outside a transaction
  bool watching = false;
  bool muted = false;  // CLIENT REPLY OFF or SKIP
  bool monitoring = false;
  bool receiving = false;  // another client's invalidations are redirected to it
  TrackingMode tracking;

  bool subscribed() const { return channels > 0 || patterns > 0 || shard_channels > 0; }
  // Whether it is sent things unasked. These modes can be had at several servers at once.
  bool listening() const { return subscribed() || monitoring || receiving || tracking.on; }
  // These can be had at only one.
  bool bound() const { return queued >= 0 || watching || muted; }
  bool none() const { return !listening() && !bound(); }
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
