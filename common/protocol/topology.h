// A cluster's map, as its servers tell it to proxies, and the notice with which a server turns a
// proxy away. The map is only a hint: each server refuses what it does not own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/slots.h"
#include "common/resp/output.h"

namespace stele::protocol {

inline constexpr size_t kMaxShards = 100;
inline constexpr size_t kMaxCopies = 5;

// Where a server listens. A port of zero is one that it does not have.
struct ServerAddress {
  bool operator==(const ServerAddress&) const = default;
  // The one by which it is shown to people and to direct clients.
  uint16_t main_port() const { return port != 0 ? port : tls_port; }

  std::string host;
  uint16_t port = 0;
  uint16_t tls_port = 0;
};

struct Topology {
  struct Shard {
    bool operator==(const Shard&) const = default;

    int64_t epoch = 0;                   // it rises with each new primary
    SlotSet slots;                       // none, in a shard that is being added or has been removed
    std::vector<ServerAddress> servers;  // the primary first; empty if it has no member
  };

  bool operator==(const Topology&) const = default;

  std::string cluster_id;     // empty until the cluster is created
  int64_t version = 0;        // of two maps of one cluster, the higher is the later
  std::vector<Shard> shards;  // by number. No slot is in two, and the list never shrinks
};

std::string format_topology(const Topology& topology);
std::optional<Topology> parse_topology(std::string_view text);

// The "map" push, on a session's connection.
void write_topology_push(resp::Output& output, std::string_view topology);
std::optional<Topology> parse_topology_push(std::string_view push);

// Stands where a reply was due, on a connection that has sent STELE EXPECT: that request has not
// run, and no later one will. It is a blob error, which nothing else that a server sends is.
inline constexpr char kRedirectionType = '!';
void write_redirection(resp::Output& output, std::string_view topology);
std::optional<Topology> parse_redirection(std::string_view reply);

}  // namespace stele::protocol
