// A node as INFO, ROLE and STELE STATUS describe it. It is a view, for use at once.
#pragma once

#include <optional>
#include <string>

#include "server/cluster/primary.h"
#include "server/cluster/standby.h"

namespace stele::server {

struct NodeReport {
  // Fields of INFO stele, and those of INFO replication.
  std::string cluster_info() const;
  std::string replication_info() const;
  std::string status() const;
  void write_role(resp::Writer reply) const;

  const ClusterConfig& config;
  const ClusterView& view;
  const Store& store;
  const Log& log;
  int64_t id;
  std::optional<size_t> shard;
  const Primary* primary;
  const Standby* standby;
  int64_t now_ns;
};

}  // namespace stele::server
