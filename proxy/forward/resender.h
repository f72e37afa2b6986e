// Sees one client's jobs through to their replies, in a cluster: the commands that have come back
// from the shared upstreams, and those for every shard. The client sends nothing else meanwhile.
//
// It works in rounds. A round begins when the client has nothing in flight, and sends the jobs in
// their order, by one map, over one upstream for each shard. It ends when any of that cannot go on,
// or anything comes back. So a command never overtakes an earlier one for the same key.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "proxy/forward/job.h"
#include "proxy/forward/reply_queue.h"
#include "proxy/forward/router.h"
#include "proxy/forward/upstream.h"

namespace stele::proxy {

class Resender final : Exchange::Owner {
 public:
  Resender(Router& router, UpstreamPool& upstreams, ReplyQueue& replies, Errors& errors,
           Waiter& waiter)
      : router_(router),
        upstreams_(upstreams),
        replies_(replies),
        errors_(errors),
        waiter_(waiter) {}
  Resender(const Resender&) = delete;
  Resender& operator=(const Resender&) = delete;

  // The job gives the next reply that `exchange`, which is in the queue and has a way, is owed.
  void add(Ref<Exchange> exchange, std::unique_ptr<Job> job);
  // Whenever the waiter is called, while the queue is resending(). For a client that has been
  // killed it sends nothing, and breaks the exchanges once nothing is in flight.
  void advance(bool killed);
  size_t buffered_bytes() const;

 private:
  struct Task {
    Ref<Exchange> exchange;
    std::unique_ptr<Job> job;
  };

  void on_replies() override { waiter_.resume(); }
  void on_lost(const Exchange& attempt) override;

  void take_returned();
  void note_return(const Exchange& exchange);
  bool any_in_flight() const;
  void begin_round();
  // These two return whether the round can go on to the next job.
  bool send(const Task& task);
  bool reach(Job& job);
  void deliver();
  void abandon();

  Router& router_;
  UpstreamPool& upstreams_;
  ReplyQueue& replies_;
  Errors& errors_;
  Waiter& waiter_;

  std::deque<Task> tasks_;  // bounded by the queue's window
  bool broken_ = false;     // the fate of some attempt is unknown

  // Of the round.
  size_t passed_ = 0;  // tasks
  uint64_t map_changes_ = 0;
  std::vector<const Upstream*> used_;  // by shard
  bool ended_ = true;
  std::optional<size_t> returned_by_;  // the shard that anything has last come back from
  bool connection_lost_ = false;
};

}  // namespace stele::proxy
