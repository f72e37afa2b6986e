// Sends one client's commands over the shared upstreams, and splits a command whose keys span
// several servers. Their replies, and the errors of those that cannot go, come through the queue.
//
// A client's unanswered commands for one server are all on one upstream, so that none can overtake
// another. In a cluster they were also all sent by one map, and are kept for the Resender. Requests
// are runnable, and no method returns Dispatch::kClose.
#pragma once

#include <optional>
#include <vector>

#include "common/connection/identity.h"
#include "proxy/forward/descriptor_refresh.h"
#include "proxy/forward/monitor_count.h"
#include "proxy/forward/reply_queue.h"
#include "proxy/forward/resender.h"
#include "proxy/forward/router.h"
#include "proxy/forward/upstream.h"

namespace stele::proxy {

class Forwarder {
 public:
  Forwarder(const connection::Identity& identity, Router& router, UpstreamPool& upstreams,
            ReplyQueue& replies, Errors& errors, const MonitorCount& monitors, Waiter& waiter)
      : identity_(identity),
        router_(router),
        upstreams_(upstreams),
        replies_(replies),
        errors_(errors),
        monitors_(monitors),
        waiter_(waiter) {}

  Dispatch forward(const Request& request);
  Dispatch broadcast(const Request& request, Merger merger);
  Dispatch scan(const Request& request);
  // Before a request that sends a script: has the other servers that are up keep it too, so that
  // EVALSHA finds it anywhere. It adds no reply, but later ones wait for it.
  Dispatch share_script(const Request& request);
  bool monitored() const { return monitors_.any(); }
  // Has a server's monitors shown a request that the proxy has answered. Like share_script(), it
  // holds up later replies, which keeps their lines in order.
  void show(const Request& request);
  // For a request that is denied(), and so not runnable. `at_exec` is as in denials.h.
  Dispatch deny(const Request& request, bool at_exec = false);
  // Like show().
  void report_failed_login(const Request& request, std::string_view user);
  // Asks each server that is up whether the hash opens the user, even if replies are off. Gives
  // nothing if it has.
  std::optional<Dispatch> verify(const Request& request, std::string_view user,
                                 std::string_view hash, Merger merger);
  // After any of those, and before the loop runs again.
  void end_batch() { refresh_.flush(); }

  // As Resender::advance().
  void resend(bool killed) { resender().advance(killed); }
  size_t buffered_bytes() const { return resender_ ? resender_->buffered_bytes() : 0; }

 private:
  struct Target {
    size_t shard;
    Upstream* upstream;  // null if earlier commands must first be answered on another
  };

  struct Latest {
    Upstream* upstream = nullptr;
    Ref<Exchange> exchange;
  };

  Target target_for(Shard& shard, const Request& request);
  // The one whose ACL LOG gets the proxy's refusals, so that repeats are counted together. May be
  // null.
  Shard* log_keeper() const;
  // For a request that cannot wait, and is not worth waiting for. Its upstream may still be null.
  Target any_target_for(Shard& shard, const Request& request);
  // Expects a reply from the target. One of the next three must then write the request.
  void begin(Target target, const Request& request);
  void write(Target target, const Request& request);
  void write(Target target, resp::Args words);
  void write(Target target, resp::Output& request);
  // As begin(), for a request of the proxy's own whose reply is thrown away.
  void begin_unanswered(Target target, const Request& request);
  // The same for one whose reply counts, and which changes nothing.
  void begin_harmless(Target target, const Request& request);
  void expect_reply(Target target, const Request& request);
  // In a cluster. Nothing comes before or after it that it could change places with.
  Dispatch run_alone(const Request& request, std::unique_ptr<Job> job);
  Resender& resender();
  bool in_cluster() const { return router_.shards().in_cluster(); }
  Dispatch forward_to(Shard& shard, const Request& request);
  Dispatch split(const Request& request);
  Dispatch wait_or_fail(const Request& request, const Destination& destination);
  Dispatch fail(const Request& request, std::string_view error);

  const connection::Identity& identity_;
  Router& router_;
  UpstreamPool& upstreams_;
  ReplyQueue& replies_;
  Errors& errors_;
  const MonitorCount& monitors_;
  Waiter& waiter_;
  DescriptorRefresh refresh_;
  std::vector<Latest> latest_;          // for each shard, once one has been used
  uint64_t map_changes_ = 0;            // when the unanswered commands were sent
  std::unique_ptr<Resender> resender_;  // once it has been needed
};

}  // namespace stele::proxy
