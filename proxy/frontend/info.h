// INFO through the proxy: the servers' answers added up, with the proxy's share put in, so that a
// dashboard sees one Redis that ran everything the clients asked.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/resp/writer.h"
#include "proxy/bypass/stats.h"
#include "proxy/forward/errors.h"
#include "proxy/forward/merges.h"
#include "proxy/frontend/stats.h"
#include "proxy/reader/reader.h"
#include "rdma/stream/report.h"

namespace stele::proxy {

// The state of all threads, which add themselves one after another.
struct ProxyReport {
  struct Server {
    std::string address;
    std::string slots;
    std::set<std::string> fabrics;  // "none" for a thread that has no session
    bool up = true;
    bool idle = false;  // a cluster's shard that has no slots
    int64_t epoch = 0;
    size_t copies = 0;
    bool any_session = false;
    bool all_leases_running = true;
  };

  // Each thread adds its reader with this, and the rest itself.
  void add_reader(const Reader& reader, int64_t now_ns);
  std::string stele_section() const;

  Stats stats;
  ErrorCounts errors;
  rdma::ReadCounts reads;
  rdma::stream::Report streams;
  std::optional<BypassStats> bypass;  // none if it is off
  uint64_t threads = 0;
  uint64_t clients = 0;
  uint64_t paused_clients = 0;
  uint64_t client_bytes = 0;
  uint64_t silent_connections = 0;
  uint64_t descriptors = 0;
  uint64_t near_cache_bytes = 0;
  uint64_t port = 0;
  uint64_t maxclients = 0;
  bool cluster_emulation = false;
  std::vector<Server> servers;  // in a cluster, by shard
  bool in_cluster = false;
  std::string cluster_id;
  int64_t map_version = 0;  // the earliest that any thread has
};

void merge_info(Parts parts, const ProxyReport& report, bool with_stele, resp::Writer reply);

}  // namespace stele::proxy
