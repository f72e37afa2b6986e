// A server's entry in etcd. The revision at which it was written is the server's id, which names
// one unbroken copy: the server takes a new one when it starts, and before it throws its data away.
#pragma once

#include <optional>
#include <string>

#include "server/cluster/view.h"
#include "server/config/config.h"

namespace stele::server {

class Enrollment {
 public:
  // The first two must outlive it. `process` is random.
  Enrollment(const ClusterConfig& config, ClusterView& view, std::string process)
      : config_(config), view_(view), process_(std::move(process)) {}

  // Takes in the view's state. Returns whether the server has a new id.
  bool update();
  // Asks for a new id, unless a proposal is under way. With a shard, it gets one only if that
  // record is still as it was, so that no copy is given up just as it is being listed.
  void renew(std::optional<size_t> shard = std::nullopt);

  // Zero at first.
  int64_t id() const { return id_; }
  cluster::Member as_member() const {
    return {config_.name, id_, config_.host_id, config_.address};
  }
  // Why the cluster takes this process for dead; otherwise empty.
  const std::string& expulsion() const { return expulsion_; }

 private:
  const ClusterConfig& config_;
  ClusterView& view_;
  const std::string process_;
  int64_t id_ = 0;
  std::string expulsion_;
};

}  // namespace stele::server
