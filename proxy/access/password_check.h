// Before a client's AUTH or HELLO is answered, asks the servers about the passwords in it that the
// thread has not seen accepted. So only the first login with each costs a round trip.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proxy/access/user_view.h"
#include "proxy/forward/forwarder.h"

namespace stele::proxy {

class PasswordCheck {
 public:
  PasswordCheck(UserView& view, Forwarder& forwarder, ReplyQueue& replies)
      : view_(view), forwarder_(forwarder), replies_(replies) {}

  // Gives nothing once the view's users can judge the request. kTaken: no server could be asked,
  // and that has been replied.
  std::optional<Dispatch> prepare(const Request& request);
  // Whether the same request must be offered again.
  bool under_way() const { return answer_ != nullptr; }

 private:
  std::optional<Dispatch> ask(const Request& request, const acl::User& user, std::string_view hash);

  UserView& view_;
  Forwarder& forwarder_;
  ReplyQueue& replies_;
  std::shared_ptr<std::string> answer_;  // the servers' replies as one
  std::string asked_hash_;
  int64_t asked_serial_ = 0;
};

}  // namespace stele::proxy
