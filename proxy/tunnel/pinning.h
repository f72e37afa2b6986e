// Decides, for a client that has or wants state at a server, which commands go through its tunnel.
//
// The tunnel and the shared upstreams never have commands of one client outstanding at the same
// time, and the tunnel goes back to the pool as soon as the server reports no state left.
// If all that is left is listening, the tunnel is parked instead.
//
// In a cluster, a client outlives its tunnel if the log allows: what was unanswered is offered
// again, and an open transaction is deferred once more. A listener cannot, and is also closed when
// the primaries become others, since it would miss what a new one sends.
#pragma once

#include <memory>
#include <optional>

#include "proxy/forward/monitor_count.h"
#include "proxy/forward/read_stats.h"
#include "proxy/forward/reply_queue.h"
#include "proxy/forward/router.h"
#include "proxy/tunnel/listening.h"
#include "proxy/tunnel/postponed.h"
#include "proxy/tunnel/tunnel_pool.h"

namespace stele::proxy {

class Pinning final : Postponed::Runner {
 public:
  enum class Verdict {
    kTaken,
    kWait,
    kClose,          // these three as in Dispatch
    kForProxy,       // the proxy is to deal with it as usual
    kForProxyMuted,  // likewise, but the client has turned replies off
  };
  enum class Delivery {
    kOk,
    kRewound,    // take_rewound() gives the requests that must be offered before all others
    kStateLost,  // with the tunnel, so the client must be closed
  };

  Pinning(connection::Identity& identity, Router& router, TunnelPool& tunnels, ReplyQueue& replies,
          Postponed::Runner& runner, Errors& errors, ReadStats& reads, MonitorCount& monitors,
          Waiter& waiter)
      : identity_(identity),
        router_(router),
        replies_(replies),
        runner_(runner),
        errors_(errors),
        reads_(reads),
        monitors_(monitors),
        waiter_(waiter),
        listening_(identity, router, tunnels, waiter) {}

  bool active() const {
    return tunnel_ || deferred_count_ > 0 || postponed_.executing() || listening_.active() ||
           watch_lost() || carries_mute_;
  }
  // For a command that needs a tunnel, when not active().
  Dispatch begin(const Request& request);
  // For any command when active().
  Verdict offer(const Request& request);

  // After kForProxy or kForProxyMuted, once the proxy has taken the request.
  void on_taken(const Request& request, Verdict verdict);
  // Whether a read that is for the proxy may be one-sided.
  bool allows_reads() const { return !active() || reads_unheard(); }
  // As Listening::receive().
  bool receive();
  // Whether it has begun on the request that is next offered, which must then not be turned away.
  bool mid_request() const { return postponed_.executing() || listening_.mid_request(); }
  bool holds_output() const { return listening_.holds_output(); }

  // Passes on the tunnel's replies.
  [[nodiscard]] Delivery deliver(resp::Output& output);
  std::vector<KeptRequest> take_rewound() { return std::exchange(rewound_, {}); }
  void end_batch();
  // The client has finished sending, and `all_sent` says whether all of that has been passed on.
  void on_input_end(bool all_sent);
  // For a client that is being closed: tells the server so, and drops what it still sends. Returns
  // whether the server has yet to let go of the client. The waiter is called when it does.
  bool hang_up();

  size_t buffered_bytes() const {
    return deferred_.size() + postponed_.buffered_bytes() +
           (listening_.active() ? listening_.buffered_bytes() : 0);
  }
  size_t kept_bytes() const { return log_ ? log_->bytes() : 0; }
  connection::Modes modes() const;
  // Whether a reply of the proxy's own would come in its right place.
  bool quiet() const { return !tunnel_ || tunnel_->settled() || !tunnel_->shard_is_stele(); }
  bool blocking() const { return tunnel_ && tunnel_->blocking(); }

 private:
  // In a cluster, from the first request that may make the client listen.
  struct Listener {
    Listener(const Shards& shards, Waiter& waiter)
        : successions(shards.map().successions()), registration(shards[0].waiters(), waiter) {}

    uint64_t successions;
    Registry<Waiter>::Entry registration;
  };

  bool needs_server(const Request& request) const override;
  Dispatch run(const Request& request, std::optional<std::string_view> server_reply) override;

  // With no current tunnel.
  Dispatch start(const Request& request, const Placement& placement);
  Verdict offer_parked(const Request& request);
  Verdict offer_with_lost_watch(const Request& request);
  // A client that is bound to its shard only by CLIENT REPLY can leave: replies are turned on
  // there, which frees the tunnel, and off again in the next one.
  bool can_carry_mute() const;
  Verdict lift_mute();
  Verdict offer_with_mute(const Request& request);
  void restore_mute();
  Verdict offer_elsewhere(const Request& request, const Placement& placement);
  Verdict fail_harmlessly(const Request& request, std::string_view error);
  Verdict offer_mirrored(const Request& request);
  bool is_mirrored(const Request& request) const;
  bool reads_unheard() const;
  Verdict offer_deferred(const Request& request);
  Verdict offer_for_proxy(const Request& request);
  Verdict postpone(const Request& request, size_t position);
  Verdict begin_exec(const Request& request);
  Verdict finish_exec();
  // On kFailed the error has been replied.
  Destination::Status open(const Request& request, const Placement& placement);
  Verdict pass(const Request& request);
  Verdict pass_restricted(const Request& request, const connection::Modes& modes);
  void send_denial(const Request& request);
  Verdict refuse(const Request& request, std::string_view error);
  void send_refusal(std::string_view error);
  void release_if_done();
  void drop_deferred();
  void defer(const Request& request);
  void on_inactive();

  // The rest of these matter only in a cluster.
  void note_listener();
  void note_sent(const Request& request, ReplayLog::Sent how);
  // Whether the tunnel can take a request now. If it is no longer in the right place, it is closed.
  bool follow_map(const Request& request);
  Delivery outlive_tunnel();
  bool watch_lost() const { return log_ && log_->watch_lost(); }
  bool must_fail(const Request& exec) const;
  Verdict fail_exec();

  resp::Writer reply() { return {replies_.local(), identity_.protocol}; }
  bool sharded() const { return router_.shards().several(); }

  connection::Identity& identity_;
  Router& router_;
  ReplyQueue& replies_;
  Postponed::Runner& runner_;
  Errors& errors_;
  ReadStats& reads_;
  MonitorCount& monitors_;
  Waiter& waiter_;

  std::unique_ptr<ReplayLog> log_;  // once the client has needed a cluster's server to itself
  std::optional<Listener> listener_;
  std::vector<KeptRequest> rewound_;
  uint64_t map_changes_ = 0;  // when the tunnel was last found to be in the right place
  bool replaying_ = false;    // the deferred transaction has been at a server before

  Listening listening_;
  std::unique_ptr<Tunnel> tunnel_;
  Postponed postponed_{*this, replies_};
  const Shard* exec_shard_ = nullptr;  // while those are being run
  bool resetting_ = false;
  bool sent_multi_ = false;    // and nothing since that ends a transaction
  bool replies_off_ = false;   // if the client is muted, it is by OFF rather than SKIP
  bool carries_mute_ = false;  // from lift_mute() until restore_mute()
  std::optional<MonitorCount::Member> monitor_;
  // With several servers, a transaction's server is not known before its first key. Until then the
  // proxy answers MULTI and keyless commands itself, and keeps them here.
  resp::Output deferred_;
  size_t deferred_count_ = 0;
  Placement deferred_home_;  // where it would best run if it has no key
};

}  // namespace stele::proxy
