// Holds one client's requests to its user's rights, before they go any way at all. Servers check
// what reaches them again, and only they can check what a script does.
#pragma once

#include <optional>

#include "proxy/access/user_view.h"
#include "proxy/tunnel/pinning.h"

namespace stele::proxy {

class Guard {
 public:
  Guard(const Config& config, UserView& view, connection::Identity& identity, Router& router,
        ReplyQueue& replies, const Pinning& pinning, Waiter& waiter);

  // While it is false, admit() has nothing to do.
  bool active() const { return active_; }
  // Gives nothing if the request may go on. It has then been marked if its user may not send it.
  std::optional<Dispatch> admit(Request& request);
  // For a request that changes users: the next ones wait until it has been answered, by when the
  // thread knows of the change.
  void await_change() { active_ = awaits_change_ = true; }

  // What requests that follow an admitted one in the same run must be checked against, if anything.
  const acl::User* user_in_force() const { return active_ ? identity_.user.get() : nullptr; }
  // Whether a SET of which only `start` has arrived is allowed, whatever its options.
  bool allows_upload(resp::Args start) const;

  // Returns false if the client's user is gone.
  [[nodiscard]] bool on_users_changed();

 private:
  bool needs_current_users(const Request& request) const;
  Dispatch await_users(const Request& request);
  void update() { active_ = awaits_change_ || view_.in_use() || !view_.heard(); }

  bool active_ = false;
  bool awaits_change_ = false;
  const Config& config_;
  UserView& view_;
  connection::Identity& identity_;
  Router& router_;
  ReplyQueue& replies_;
  const Pinning& pinning_;
  Waiter& waiter_;
  std::optional<Registry<Waiter>::Entry> waiting_;
  int64_t deadline_ns_ = 0;  // while waiting
};

}  // namespace stele::proxy
