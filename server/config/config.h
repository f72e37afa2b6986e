#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/acl/user.h"
#include "common/base/time.h"
#include "common/cluster/etcd_settings.h"
#include "common/connection/config.h"
#include "common/net/address.h"
#include "common/protocol/bucket.h"
#include "common/protocol/messages.h"
#include "common/protocol/slots.h"
#include "common/protocol/topology.h"
#include "server/config/events.h"
#include "server/store/eviction_policy.h"

namespace stele::server {

// Redis's tools set these and read them back. They have no effect.
struct InertConfig {
  uint64_t hash_max_listpack_entries = 512;
  uint64_t hash_max_listpack_value = 64;
  uint64_t zset_max_listpack_entries = 128;
  uint64_t zset_max_listpack_value = 64;
  uint64_t set_max_intset_entries = 512;
  int64_t list_max_listpack_size = -2;
  uint64_t list_compress_depth = 0;
  bool replica_read_only = true;
  std::string sanitize_dump_payload = "no";  // a payload is always checked in full
};

struct AclConfig {
  struct Line {
    std::string origin;              // for errors
    std::vector<std::string> words;  // the name, and then the rules
  };

  std::vector<Line> lines;
  std::string file;
  acl::NewChannels new_channels = acl::NewChannels::kNone;
  uint64_t log_max_len = 128;
};

// A snapshot is due once it is so long since the last, and so much has changed.
struct SavePoint {
  int64_t seconds;
  uint64_t changes;
};

struct SnapshotConfig {
  bool enabled() const { return !folder.empty() || !file_name.empty() || !save_points.empty(); }

  std::string folder;     // absolute; empty: the working directory
  std::string file_name;  // empty: dump.rdb
  std::vector<SavePoint> save_points;
  bool compression = true;
};

struct ReplicationConfig {
  std::optional<net::Address> primary;
  std::string user;
  std::string password;
  uint64_t timeout_seconds = 60;
};

struct ClusterConfig {
  bool enabled() const { return !etcd.endpoints.empty(); }

  cluster::EtcdSettings etcd;
  std::string name;
  std::string host_id;
  std::string announce;             // as it was given
  protocol::ServerAddress address;  // not a setting: what follows from that, `bind` and the ports
  uint64_t min_replicas_to_write = 0;
};

struct Config {
  connection::Config connections = {.port = 6380};
  std::string loglevel = "notice";
  AclConfig acl;

  std::string fabric = "auto";
  std::string device;
  uint64_t lease_ms = 1000;
  uint64_t max_sessions = 1024;

  MemoryConfig memory;
  uint64_t arena_bytes = 0;  // zero: maxmemory, or 1 GiB if that is unbounded
  uint64_t slab_bytes = 0;   // zero: chosen from the arena's size. Not a setting; tests shrink it.
  uint64_t large_value_bytes = protocol::kLargeValueBytes;  // likewise
  uint64_t bucket_slots = protocol::Bucket::kSlots;         // likewise
  int64_t script_first_pause_ns = 50 * kMillisecond;  // likewise: when a script counts as long

  protocol::SlotSet slots = protocol::SlotSet().set();

  int64_t slowlog_log_slower_than_us = 10'000;
  uint64_t slowlog_max_len = 128;
  uint64_t busy_reply_threshold_ms = 5000;
  uint64_t script_max_memory = 256ULL << 20;

  uint64_t stream_node_max_bytes = 4096;  // zero: no bound, here and in the next
  uint64_t stream_node_max_entries = 100;
  uint64_t hll_sparse_max_bytes = 3000;
  EventSet notify_keyspace_events;
  uint64_t tracking_table_max_keys = 1'000'000;  // zero: no bound
  bool latency_tracking = true;

  SnapshotConfig snapshots;
  ReplicationConfig replication;
  ClusterConfig cluster;
  InertConfig inert;
};

}  // namespace stele::server
