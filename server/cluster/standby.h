// The role of a replica, or of a joiner that is to become one: it applies what its primary sends,
// and takes over when that has been silent for long enough.
//
// It acknowledges only the latest epoch that it knows, and each acknowledgement is a promise not to
// serve for a while. It goes on acknowledging while its own swap is undecided.
#pragma once

#include <memory>
#include <string>

#include "server/cluster/context.h"

namespace stele::server {

class Standby {
 public:
  // A joiner has no log, and its store is empty. The context must outlive it.
  Standby(const NodeContext& context, size_t shard, int64_t id, bool has_log);

  // From the primary of the epoch that the state has.
  void attach(std::unique_ptr<PeerLink> link);
  void take_frames();
  void advance(int64_t now_ns);
  void keep_alive();
  // This process has stood still for so long, which is not the primary's silence.
  void discount_pause(int64_t pause_ns, int64_t now_ns) {
    heard_ns_ = std::min(heard_ns_ + pause_ns, now_ns);
  }
  // From now on it leaves the shard if it can, and does not take over.
  void resign() { resigning_ = true; }

  bool has_log() const { return has_log_; }
  bool linked() const { return link_ != nullptr; }
  int64_t heard_ns() const { return heard_ns_; }
  int64_t promised_until_ns() const { return promised_until_ns_; }
  // Why its store is no longer a copy; otherwise empty.
  const std::string& failure() const { return failure_; }

 private:
  const cluster::ShardRecord& record() const { return context_.state().shards[shard_]; }
  int64_t promise_ns() const;
  void take(peer::Frame& frame);
  void take_batch(const peer::Batch& batch, const peer::Frame& frame);
  void acknowledge();

  const NodeContext& context_;
  Log& log_;
  const size_t shard_;
  const int64_t id_;
  bool has_log_;
  bool was_listed_ = false;
  bool resigning_ = false;
  int64_t epoch_;
  std::unique_ptr<PeerLink> link_;
  peer::Ack ack_;  // the next on this link
  int64_t heard_ns_;
  int64_t promised_until_ns_ = 0;
  std::string failure_;
};

}  // namespace stele::server
