// WAIT, for one client of a cluster: the least number of replicas that any shard has.
//
// A write is answered only once every replica has it, so all that can change that number is a
// replica's joining. The shards are therefore asked again from time to time, and none is made to
// wait.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proxy/forward/forwarder.h"

namespace stele::proxy {

class ReplicaWait {
 public:
  ReplicaWait(Forwarder& forwarder, ReplyQueue& replies, Waiter& waiter)
      : forwarder_(forwarder), replies_(replies), waiter_(waiter) {}

  // It is called again after kWait, with the same request.
  Dispatch run(const Request& request, int64_t now_ns);
  bool mid_request() const { return began_ns_.has_value(); }
  // Whether there have been too few so far.
  bool blocked() const { return next_ask_ns_ != 0; }

 private:
  void ask(const Request& request);

  Forwarder& forwarder_;
  ReplyQueue& replies_;
  Waiter& waiter_;
  std::optional<int64_t> began_ns_;
  int64_t next_ask_ns_ = 0;
  std::shared_ptr<std::string> answer_;  // not null once the shards have been asked
};

}  // namespace stele::proxy
