// The role of a shard's primary, for one epoch: when it may serve, and the changes to its record
// that it proposes. It keeps the shard at its number of copies, and carries out the plan.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/cluster/fence.h"
#include "server/cluster/replica_set.h"
#include "server/cluster/slot_export.h"
#include "server/cluster/slot_import.h"
#include "server/log/purge.h"

namespace stele::server {

class Primary {
 public:
  // The state lists this server first in that shard. It serves no earlier than `start_ns`.
  Primary(const NodeContext& context, size_t shard, int64_t start_ns);
  ~Primary() { context_.uncommitted.withhold(true); }

  size_t shard() const { return shard_; }
  // False once the state shows that it is not. It then proposes nothing, and drops no replica.
  bool is_current() const;
  // Whether commands may run at that reading of the clock.
  bool serves(int64_t now_ns) const { return started_ && !closed_ && has_mandate(now_ns); }
  // For how long a proxy may read, from that moment.
  int64_t lease_ns(int64_t now_ns) const;
  bool withholds_leases() const { return withholds_leases_; }

  void take_frames();
  void advance(int64_t now_ns);
  // After commands or background work.
  void close_batch();
  void keep_alive(int64_t now_ns);
  // From now on it hands over if it can, and takes on nothing new.
  void resign() { resigning_ = true; }
  bool has_successor() const;

  // Why it cannot take slots now; otherwise empty.
  std::string_view import_obstacle() const;
  void begin_import(std::unique_ptr<PeerLink> link);

  ReplicaSet& replicas() { return replicas_; }
  const ReplicaSet& replicas() const { return replicas_; }
  // For INFO.
  std::string_view task() const;
  uint64_t task_keys() const;
  const std::string& last_error() const { return last_error_; }

 private:
  const cluster::ShardRecord& record() const { return context_.state().shards[shard_]; }
  bool has_mandate(int64_t now_ns) const {
    return now_ns < replicas_.mandate_ends_ns() ||
           !protocol::enforced(protocol::Safeguard::kMandateNeeded);
  }
  bool busy() const { return handover_ || export_ || import_; }

  void start_if_due(int64_t now_ns);
  void advance_moves(int64_t now_ns);
  void advance_handover(int64_t now_ns);
  // These two return whether they have proposed something.
  bool drop_replica(int64_t now_ns);
  bool add_replica(int64_t now_ns);
  void follow_plan(int64_t now_ns);
  const cluster::Member* successor(int64_t now_ns) const;
  void note_failure(std::string error, int64_t now_ns);

  const NodeContext& context_;
  const size_t shard_;
  const int64_t epoch_;
  const int64_t start_ns_;
  ReplicaSet replicas_;
  Purge purge_;
  bool started_ = false;
  bool resigning_ = false;
  std::map<int64_t, int64_t> backoff_until_;  // spares that have failed, by id: until when

  // At most one of these three.
  std::optional<Fence> handover_;
  std::unique_ptr<SlotExport> export_;
  std::unique_ptr<SlotImport> import_;
  bool handover_proposed_ = false;
  int64_t rest_until_ns_ = 0;  // after one of them has failed
  // What they come to, as of the last advance().
  bool closed_ = false;
  bool withholds_leases_ = false;

  std::string last_error_;
};

}  // namespace stele::server
