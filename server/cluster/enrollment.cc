#include "server/cluster/enrollment.h"

#include "common/base/log.h"
#include "common/protocol/safeguards.h"

namespace stele::server {

bool Enrollment::update() {
  const cluster::Stored<cluster::Registration>* entry = view_.state().server(config_.name);
  if (id_ == 0 && entry != nullptr && !protocol::enforced(protocol::Safeguard::kFreshId))
    id_ = entry->revision;
  if (!expulsion_.empty() || (entry != nullptr && entry->revision == id_)) return false;
  if (entry != nullptr && entry->process == process_) {
    id_ = entry->revision;
    log::info("registered in etcd as {}, with id {}", config_.name, id_);
    return true;
  }
  if (id_ != 0) {
    expulsion_ =
        (entry == nullptr ? "the cluster has forgotten " : "another process has taken the name ") +
        config_.name;
  }
  return false;
}

void Enrollment::renew(std::optional<size_t> shard) {
  if (view_.proposing() || view_.fresh_as_of_ns() == 0 || !expulsion_.empty()) return;
  const cluster::State& state = view_.state();
  const std::string key = cluster::server_key(config_.name);
  const cluster::Stored<cluster::Registration>* entry = state.server(config_.name);
  cluster::Transaction swap{.conditions = {{key, entry != nullptr ? entry->revision : 0}},
                            .puts = {{key, cluster::encode(cluster::Registration{
                                               config_.host_id, config_.address, process_})}}};
  if (shard) swap.conditions.push_back({cluster::shard_key(*shard), state.shards[*shard].revision});
  view_.propose(std::move(swap), ClusterView::Binding::kUntilDecided);
}

}  // namespace stele::server
