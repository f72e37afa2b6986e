// Sends one client's commands over the shared upstreams, and splits a command whose keys span
// several servers. Their replies, and the errors of those that cannot go, come through the queue.
//
// A client's unanswered commands for one server are all on one upstream, so that none can overtake
// another. Requests are runnable, and no method returns Dispatch::kClose.
#pragma once

#include <optional>
#include <vector>

#include "common/connection/identity.h"
#include "proxy/forward/descriptor_refresh.h"
#include "proxy/forward/monitor_count.h"
#include "proxy/forward/reply_queue.h"
#include "proxy/forward/router.h"
#include "proxy/forward/upstream.h"

namespace stele::proxy {

class Forwarder {
 public:
  Forwarder(const connection::Identity& identity, Router& router, UpstreamPool& upstreams,
            ReplyQueue& replies, const MonitorCount& monitors)
      : identity_(identity),
        router_(router),
        upstreams_(upstreams),
        replies_(replies),
        monitors_(monitors) {}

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
  // Expects a reply from the target, and returns where the request goes.
  resp::Output& send(Target target, const Request& request);
  // The same for a request of the proxy's own, whose reply is thrown away.
  resp::Output& send_unanswered(Target target, const Request& request);
  // The same for one whose reply counts, and which changes nothing.
  resp::Output& send_harmless(Target target, const Request& request);
  resp::Output& expect_reply(Target target, const Request& request);
  Dispatch forward_to(Shard& shard, const Request& request);
  Dispatch split(const Request& request);
  Dispatch wait_or_fail(const Request& request, const Destination& destination);
  Dispatch fail(const Request& request, std::string_view error);

  const connection::Identity& identity_;
  Router& router_;
  UpstreamPool& upstreams_;
  ReplyQueue& replies_;
  const MonitorCount& monitors_;
  DescriptorRefresh refresh_;
  std::vector<Latest> latest_;  // for each shard, once one has been used
};

}  // namespace stele::proxy
