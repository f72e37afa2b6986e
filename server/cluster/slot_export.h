// The source's side of a move: it copies the slots to the target's primary, closes its own shard,
// and swaps both records in one transaction.
#pragma once

#include <optional>
#include <string>

#include "server/cluster/choices.h"
#include "server/cluster/fence.h"
#include "server/cluster/replica_set.h"

namespace stele::server {

class SlotExport {
 public:
  // The first two must outlive it.
  SlotExport(const NodeContext& context, ReplicaSet& replicas, size_t shard, const SlotMove& move);

  void advance(int64_t now_ns);
  // Between updates.
  void send_changes();
  void keep_alive();

  // It may be destroyed when it has, or at any time while it is not bound().
  bool ended() const { return ended_; }
  bool bound() const { return proposed_; }
  // Empty after success.
  const std::string& failure() const { return failure_; }
  // Null at first.
  const Fence* fence() const { return fence_ ? &*fence_ : nullptr; }
  uint64_t keys() const { return copy_ ? copy_->keys() : 0; }

 private:
  void take_frames();
  void conclude(int64_t now_ns);
  void propose();
  void fail(std::string_view why);

  const NodeContext& context_;
  ReplicaSet& replicas_;
  const size_t shard_;
  const SlotMove move_;
  std::unique_ptr<PeerLink> link_;
  bool welcomed_ = false;
  std::optional<CopySender> copy_;
  std::optional<Fence> fence_;
  bool sealing_ = false;
  int64_t target_revision_ = 0;  // by which the target is bound; zero until it is
  bool proposed_ = false;
  bool ended_ = false;
  std::string failure_;
};

}  // namespace stele::server
