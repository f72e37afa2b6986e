// The target's side of a move. The keys go into its own log, and stay foreign until the record
// gives it their slots.
//
// Once it has said that it has them all, the source's swap may land for as long as this shard's
// record keeps its revision. So until that moves it runs no command, and lets no key go.
#pragma once

#include <memory>
#include <string>

#include "server/cluster/replica_set.h"

namespace stele::server {

class SlotImport final : Journal::Listener {
 public:
  // The first two must outlive it. The store has no foreign key.
  SlotImport(const NodeContext& context, ReplicaSet& replicas, size_t shard,
             std::unique_ptr<PeerLink> link);

  void advance(int64_t now_ns);
  void keep_alive();

  // It may be destroyed when it has, or at any time while it has not closed() the shard.
  bool ended() const { return ended_; }
  bool closed() const { return closed_; }

 private:
  void on_effect(const Effect& effect) override;
  void on_commit() override {}

  void take_frames();
  void apply(const peer::Changes& part, std::string_view changes);
  void await_swap(int64_t now_ns);
  void decline(std::string_view why);

  const NodeContext& context_;
  ReplicaSet& replicas_;
  const size_t shard_;
  std::unique_ptr<PeerLink> link_;
  bool flushed_ = false;
  bool declined_ = false;
  bool closed_ = false;
  int64_t bound_revision_ = 0;  // zero until it is bound
  int64_t bound_ns_ = 0;
  bool ended_ = false;
};

}  // namespace stele::server
