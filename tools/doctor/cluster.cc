#include "tools/doctor/cluster.h"

#include <fmt/core.h>

namespace stele::doctor {
namespace {

// Why a proxy could not use it; empty if it could.
std::string fault_of(const protocol::ServerAddress& member, const std::string& cluster_id,
                     Options options) {
  const bool tls = options.server->tls;
  options.server = {member.host, tls ? member.tls_port : member.port, tls};
  if (options.server->port == 0)
    return fmt::format("{} has no port {} TLS, unlike the seed", member.host,
                       tls ? "for" : "without");
  try {
    const Session session(options);
    if (session.topology() && session.topology()->cluster_id == cluster_id) return "";
    return options.server->text() + " is not in this cluster; check its member's --announce";
  } catch (const std::runtime_error& error) {
    return options.server->text() + ": " + error.what();
  }
}

Finding examine_shard(const protocol::Topology& topology, size_t index, const Options& options) {
  const protocol::Topology::Shard& shard = topology.shards[index];
  Finding finding{fmt::format("shard {}", index)};
  if (shard.servers.empty()) {
    finding.status = Status::kFailed;
    finding.detail = "it has no member, so its keys cannot be served; see stele-cluster status";
  }
  for (const protocol::ServerAddress& member : shard.servers) {
    const std::string fault = fault_of(member, topology.cluster_id, options);
    if (fault.empty()) continue;
    const bool primary = &member == &shard.servers.front();
    if (finding.status == Status::kOk)
      finding.status = primary ? Status::kFailed : Status::kWarning;
    finding.detail += fmt::format("{}{} {}", finding.detail.empty() ? "" : "; ",
                                  primary ? "primary" : "replica", fault);
  }
  if (finding.status == Status::kOk) {
    finding.detail = fmt::format("every member answers ({} in all); the primary is on {}",
                                 shard.servers.size(), shard.servers.front().host);
  }
  return finding;
}

}  // namespace

std::vector<Finding> examine_cluster(const Session& seed, const Options& options) {
  const protocol::Topology& topology = seed.topology().value();
  if (topology.cluster_id.empty()) {
    return {
        {"cluster", Status::kWarning,
         "it knows of no cluster yet, so a proxy would wait; run stele-cluster create, or check "
         "that the server reaches etcd"}};
  }
  std::vector<Finding> findings{
      {"cluster", Status::kOk,
       fmt::format("it is {} in cluster {}, and can be a proxy's seed",
                   seed.slots().any() ? "a primary" : "a replica or a spare",
                   topology.cluster_id)}};
  for (size_t index = 0; index < topology.shards.size(); ++index) {
    if (topology.shards[index].slots.any())
      findings.push_back(examine_shard(topology, index, options));
  }
  return findings;
}

}  // namespace stele::doctor
