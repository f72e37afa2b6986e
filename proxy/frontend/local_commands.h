// The commands that the proxy answers itself, because they are about its own connections. One for
// each client.
//
// Those that need the other threads return kWait while they visit them, and answer when the same
// request is offered again.
#pragma once

#include <memory>

#include "common/connection/client_list.h"
#include "common/net/tls.h"
#include "proxy/access/password_check.h"
#include "proxy/forward/forwarder.h"
#include "proxy/frontend/thread.h"
#include "proxy/tunnel/postponed.h"

namespace stele::proxy {

class LocalCommands final : public Postponed::Runner {
 public:
  LocalCommands(const Config& config, connection::Identity& identity, Thread& thread,
                UserView& view, Forwarder& forwarder, ReplyQueue& replies, Stats& stats,
                Errors& errors, Waiter& waiter)
      : config_(config),
        identity_(identity),
        thread_(thread),
        view_(view),
        forwarder_(forwarder),
        replies_(replies),
        stats_(stats),
        errors_(errors),
        waiter_(waiter),
        passwords_(view, forwarder, replies) {}
  LocalCommands(const LocalCommands&) = delete;
  LocalCommands& operator=(const LocalCommands&) = delete;
  ~LocalCommands();

  // For a runnable request whose route is kLocal.
  Dispatch run(const Request& request, std::optional<std::string_view> server_reply) override;
  bool needs_server(const Request& request) const override;
  // Whether it has begun on the request that is next offered, which must then not be turned away.
  bool mid_request() const { return visit_ || config_set_reply_ || passwords_.under_way(); }
  // Before CLIENT TRACKING: has the client that it redirects to listen at every shard. It writes no
  // reply, and leaves any fault for the servers to find.
  Dispatch prepare_redirect(const Request& request);

 private:
  // What the threads leave for the request in hand. Only the client's own thread uses `waiter`.
  struct Visit {
    Waiter* waiter = nullptr;  // null once the visit is over, or the client has gone
    connection::ClientFilter filter;
    std::string lines;
    size_t killed = 0;
    bool kills_caller = false;
    bool receiver_ready = true;
    ProxyReport report;
  };

  std::optional<Dispatch> deny_if_revoked(const Request& request);
  Dispatch log_in(const Request& request);
  Dispatch answer_at_once(const Request& request);
  Dispatch answer(const Request& request, resp::Output& reply);
  Dispatch client_list(const Request& request);
  Dispatch client_kill(const Request& request);
  Dispatch config_get(const Request& request);
  Dispatch config_set(const Request& request);
  Dispatch reset_stats(const Request& request);
  Dispatch info(const Request& request);

  Dispatch ask_servers(const Request& request, std::function<void(Parts, resp::Output&)> merge);
  Dispatch ask_servers_to_set(const Request& request, resp::Args words);
  Dispatch visit_all(connection::ClientFilter filter, std::function<void(Thread&, Visit&)> each);
  resp::Writer reply() { return {replies_.local(), identity_.protocol}; }

  const Config& config_;
  connection::Identity& identity_;
  Thread& thread_;
  const UserView& view_;
  Forwarder& forwarder_;
  ReplyQueue& replies_;
  Stats& stats_;
  Errors& errors_;
  Waiter& waiter_;

  // Of the request in hand.
  PasswordCheck passwords_;
  std::optional<std::string_view> server_reply_;
  std::shared_ptr<Visit> visit_;
  int64_t redirect_deadline_ns_ = 0;
  std::shared_ptr<std::string> config_set_reply_;  // not null once the servers have been asked
  std::shared_ptr<const net::TlsContexts> new_certificates_;
};

}  // namespace stele::proxy
