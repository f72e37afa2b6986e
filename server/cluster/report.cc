#include "server/cluster/report.h"

#include <fmt/core.h>

#include "common/base/text.h"

namespace stele::server {
namespace {

const cluster::ShardRecord* record_of(const NodeReport& node) {
  const cluster::State& state = node.view.state();
  const bool has_role = node.primary != nullptr || node.standby != nullptr;
  return has_role && node.shard < state.shards.size() ? &state.shards[*node.shard] : nullptr;
}

// A spare has none, which shows as Redis shows an unknown one.
protocol::ServerAddress primary_of(const NodeReport& node) {
  const cluster::ShardRecord* record = record_of(node);
  return record != nullptr && !record->members.empty() ? record->members.front().address
                                                       : protocol::ServerAddress{"?"};
}

bool is_in_sync(const NodeReport& node) {
  return node.standby != nullptr && node.standby->linked() && node.standby->has_log() &&
         node.now_ns - node.standby->heard_ns() < node.view.parameters().patience_ns();
}

bool is_syncing(const NodeReport& node) {
  return node.standby != nullptr && node.standby->linked() && !node.standby->has_log();
}

}  // namespace

std::string NodeReport::cluster_info() const {
  const cluster::ShardRecord* record = record_of(*this);
  const bool listed = record != nullptr && record->find(id) != nullptr;
  const char* waiting = standby != nullptr && standby->linked() ? "joining" : "spare";
  return fmt::format(
      "cluster_name:{}\r\ncluster_server_id:{}\r\ncluster_role:{}\r\ncluster_shard:{}\r\n"
      "cluster_epoch:{}\r\ncluster_serving:{:d}\r\ncluster_copies:{}\r\ncluster_map_version:{}\r\n"
      "cluster_etcd:{}\r\ncluster_task:{}\r\ncluster_task_keys:{}\r\ncluster_last_error:{}\r\n"
      "cluster_log_bytes:{}\r\ncluster_uncommitted_bytes:{}\r\n",
      config.name, id,
      primary != nullptr ? "primary"
      : listed           ? "replica"
                         : waiting,
      record != nullptr ? static_cast<int64_t>(*shard) : -1, record != nullptr ? record->epoch : 0,
      primary != nullptr && primary->serves(now_ns), record != nullptr ? record->members.size() : 0,
      view.state().topology().version, view.reachable() ? "up" : "down",
      primary != nullptr ? primary->task() : "none", primary != nullptr ? primary->task_keys() : 0,
      primary != nullptr ? printable(primary->last_error()) : "", log.appended_bytes(),
      log.uncommitted_bytes());
}

std::string NodeReport::replication_info() const {
  const std::string offset = fmt::format("master_repl_offset:{}\r\n", log.end().batch);
  if (primary == nullptr) {
    const protocol::ServerAddress address = primary_of(*this);
    return fmt::format(
        "role:slave\r\nmaster_host:{}\r\nmaster_port:{}\r\nmaster_link_status:{}\r\n"
        "master_last_io_seconds_ago:{}\r\nmaster_sync_in_progress:{:d}\r\nslave_repl_offset:{}\r\n"
        "slave_read_only:1\r\nconnected_slaves:0\r\n{}",
        address.host, address.main_port(), is_in_sync(*this) ? "up" : "down",
        is_in_sync(*this) ? (now_ns - standby->heard_ns()) / kSecond : -1, is_syncing(*this),
        log.end().batch, offset);
  }
  const ReplicaSet& replicas = primary->replicas();
  std::string text =
      fmt::format("role:master\r\nconnected_slaves:{}\r\n", replicas.replicas().size());
  if (config.min_replicas_to_write > 0)
    text += fmt::format("min_slaves_good_slaves:{}\r\n", replicas.listed());
  size_t number = 0;
  for (const RemoteReplica& replica : replicas.replicas()) {
    const protocol::ServerAddress& address = replica.member().address;
    text +=
        fmt::format("slave{}:ip={},port={},state={},offset={},lag={}\r\n", number++, address.host,
                    address.main_port(), &replica == replicas.joiner() ? "send_bulk" : "online",
                    replica.acknowledged().value_or(0), (now_ns - replica.heard_ns()) / kSecond);
  }
  return text + offset;
}

std::string NodeReport::status() const {
  size_t keys = 0;
  for (int db = 0; db < protocol::kDatabases; ++db) keys += store.database(db).own_keys();
  return cluster_info() + fmt::format("keys:{}\r\nused_memory:{}\r\n", keys, store.used_bytes());
}

void NodeReport::write_role(resp::Writer reply) const {
  const auto offset = static_cast<int64_t>(log.end().batch);
  if (primary == nullptr) {
    const protocol::ServerAddress address = primary_of(*this);
    reply.array(5);
    reply.bulk("slave");
    reply.bulk(address.host);
    reply.integer(address.main_port());
    reply.bulk(is_in_sync(*this) ? "connected" : is_syncing(*this) ? "sync" : "connect");
    return reply.integer(is_in_sync(*this) ? offset : -1);
  }
  const ReplicaSet& replicas = primary->replicas();
  reply.array(3);
  reply.bulk("master");
  reply.integer(offset);
  reply.array(replicas.listed());
  for (const RemoteReplica& replica : replicas.replicas()) {
    if (&replica == replicas.joiner()) continue;
    const protocol::ServerAddress& address = replica.member().address;
    reply.words({address.host, std::to_string(address.main_port()),
                 std::to_string(replica.acknowledged().value_or(0))});
  }
}

}  // namespace stele::server
