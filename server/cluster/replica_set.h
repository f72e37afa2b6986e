// A primary's replicas in one epoch, and what follows from their acknowledgements: the commit point
// and the mandate. It closes the log's batches and sends them.
//
// It stops waiting for a member only when the record has dropped that, and for a counted joiner
// only when told to.
#pragma once

#include <list>

#include "server/cluster/remote_replica.h"

namespace stele::server {

class ReplicaSet {
 public:
  static constexpr int64_t kForever = INT64_MAX;

  // The context must outlive it.
  ReplicaSet(const NodeContext& context, size_t shard, int64_t epoch);

  // Waits for just the record's replicas, and the joiner. The record is of this epoch.
  void follow_record(const cluster::ShardRecord& record);
  void invite(const cluster::Member& spare);
  // No proposal to list it may be undecided.
  void abandon_joiner();

  // Does nothing during an update.
  void close_batch();
  // Returns whether advance() is due.
  bool take_frames();
  void advance(int64_t now_ns);
  void keep_alive(int64_t now_ns);
  void discount_pause(int64_t pause_ns, int64_t now_ns);

  int64_t mandate_ends_ns() const { return mandate_ends_ns_; }
  // The batch that must be committed before all that has been done may be shown; zero if it may.
  uint64_t pending() const;
  bool has_committed(uint64_t batch) const { return batch <= log_.committed() || !feed_.logging(); }
  // Writes should wait.
  bool full() const { return log_.uncommitted_bytes() > kMaxUncommittedBytes; }

  Feed& feed() { return feed_; }
  const std::list<RemoteReplica>& replicas() const { return replicas_; }
  size_t listed() const { return replicas_.size() - (joiner() != nullptr ? 1 : 0); }
  // These two may be null.
  const RemoteReplica* joiner() const;
  const RemoteReplica* find(int64_t id) const;

 private:
  static constexpr size_t kMaxUncommittedBytes = size_t{64} << 20;

  bool counts(const RemoteReplica& replica, int64_t now_ns) const;
  void settle();

  const NodeContext& context_;
  Log& log_;
  const size_t shard_;
  const int64_t epoch_;
  Feed feed_;
  std::list<RemoteReplica> replicas_;  // a joiner is last
  int64_t mandate_ends_ns_ = 0;
};

}  // namespace stele::server
