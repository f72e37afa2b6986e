// What a server knows of its cluster's records, and its one way to change them.
//
// The state is a true one, but may be old by any amount. A proposal that has been sent may land for
// as long as its conditions hold, whatever became of the request.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/cluster/state.h"
#include "common/net/loop.h"

namespace stele::server {

class ClusterView {
 public:
  // Whether the proposer must know the outcome. If so the proposal is sent until it does. If not,
  // the proposer must be safe under both for good.
  enum class Binding : uint8_t { kNone, kUntilDecided };

  // The loop and the coordinator must outlive it. `on_news` is called from the loop.
  ClusterView(net::Loop& loop, cluster::Coordinator& coordinator, std::function<void()> on_news);

  const cluster::State& state() const { return state_; }
  const cluster::Parameters& parameters() const { return state_.parameters; }
  // When the latest request that etcd has answered was sent; zero before the first.
  int64_t fresh_as_of_ns() const { return fresh_as_of_ns_; }
  bool reachable() const { return fresh_as_of_ns_ != 0 && error_.empty(); }

  // Reads the records now, or when the read that is under way has ended.
  void refresh();
  // One at a time. Once this is false after a binding one, the state shows the outcome.
  bool proposing() const { return proposal_.has_value(); }
  void propose(cluster::Transaction transaction, Binding binding);
  // Replaces a shard's record, if that is still as the state has it.
  cluster::Transaction swap_of(size_t shard, const cluster::ShardRecord& record) const;

 private:
  void send_proposal();
  // Returns whether etcd has answered.
  bool take(const cluster::Outcome& outcome, int64_t sent_ns, int64_t revision_then);
  bool fail(const std::string& error);
  int64_t retry_ns() const { return parameters().heartbeat_ns(); }

  net::Loop& loop_;
  cluster::Coordinator& coordinator_;
  std::function<void()> on_news_;
  cluster::State state_;
  int64_t fresh_as_of_ns_ = 0;
  std::string error_;

  std::unique_ptr<net::Operation> watch_;
  std::unique_ptr<net::Operation> read_;
  std::unique_ptr<net::Timer> poll_timer_;
  bool read_again_ = false;

  std::optional<cluster::Transaction> proposal_;
  Binding binding_ = Binding::kNone;
  std::unique_ptr<net::Operation> swap_;
  std::unique_ptr<net::Timer> retry_timer_;
};

}  // namespace stele::server
