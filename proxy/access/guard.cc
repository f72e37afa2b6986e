#include "proxy/access/guard.h"

#include <algorithm>

#include "common/acl/authorize.h"
#include "common/connection/handshake.h"

namespace stele::proxy {

Guard::Guard(const Config& config, UserView& view, connection::Identity& identity, Router& router,
             ReplyQueue& replies, const Pinning& pinning, Waiter& waiter)
    : config_(config),
      view_(view),
      identity_(identity),
      router_(router),
      replies_(replies),
      pinning_(pinning),
      waiter_(waiter) {
  connection::log_out(identity_, view_.users());
  update();
}

std::optional<Dispatch> Guard::admit(Request& request) {
  if (awaits_change_) {
    if (!replies_.empty() || !pinning_.quiet()) return Dispatch::kWait;
    awaits_change_ = pinning_.modes().queued >= 0;
    update();
  }
  if (!request.runnable) return std::nullopt;
  if (!view_.current(identity_.active_ns) && needs_current_users(request))
    return await_users(request);
  waiting_.reset();
  if (!identity_.authenticated) return std::nullopt;
  if (const acl::Denial denial = acl::authorize(*identity_.user, *request.command, request.args))
    request.deny(denial);
  return std::nullopt;
}

bool Guard::allows_upload(resp::Args start) const {
  if (!view_.in_use()) return true;
  if (start.size() < 2 || !view_.current(identity_.active_ns)) return false;
  const std::string_view widest[] = {start[0], start[1], "", "get"};
  const auto [command, runnable] = commands::resolve(widest);
  return runnable && !acl::authorize(*identity_.user, *command, widest);
}

bool Guard::on_users_changed() {
  update();
  if (!view_.in_use()) waiting_.reset();
  if (!identity_.authenticated) connection::log_out(identity_, view_.users());
  return view_.users().holds(*identity_.user);
}

bool Guard::needs_current_users(const Request& request) const {
  if (request.is("quit")) return false;
  const auto logins = connection::credentials_in(*request.command, request.args);
  if (view_.in_use()) return identity_.authenticated || !view_.heard() || !logins.empty();
  return !view_.heard() && std::ranges::any_of(logins, [](const connection::Credentials& given) {
    return given.user != acl::kDefaultUser;
  });
}

Dispatch Guard::await_users(const Request& request) {
  const int64_t now_ns = identity_.active_ns;
  if (!waiting_) {
    waiting_.emplace(view_.waiters(), waiter_);
    deadline_ns_ = now_ns + config_.server_timeout_ns();
  }
  Destination any = router_.reach(Placement{});
  if (any.status == Destination::Status::kWait) {
    // A failover has a deadline of its own.
    if (router_.shards().in_cluster()) waiting_.reset();
    return Dispatch::kWait;
  }
  if (any.shard != nullptr) {
    if (now_ns < deadline_ns_) {
      waiter_.wake(deadline_ns_ - now_ns);
      return Dispatch::kWait;
    }
    any.error = any.shard->unreachable_error("it has not confirmed its users within a lease");
  }
  waiting_.reset();
  // What is left of a transaction must not run as if there were none.
  if (pinning_.active()) return Dispatch::kClose;
  replies_.refuse(request, any.error);
  return request.is("multi") || request.is("watch") ? Dispatch::kClose : Dispatch::kTaken;
}

}  // namespace stele::proxy
