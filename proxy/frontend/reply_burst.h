// While a thread goes from one client straight to the next, their replies are kept back and sent
// together once the events that are ready have been handled. An application that waits on many
// connections is then woken once for them all, and waking it is a large part of what a send costs.
//
// A thread with one client at a time never waits. Nothing here allocates.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "common/base/time.h"
#include "common/net/loop.h"

namespace stele::proxy {

class ReplyBurst {
 public:
  class Member {
   public:
    // Neither may use the burst. The second comes after the first has been called for every member.
    // By then the next request may be there, and trying to read it is not a wasted system call.
    virtual void send_replies() = 0;
    virtual void read_requests() = 0;

   protected:
    ~Member() = default;
  };

  explicit ReplyBurst(net::Loop& loop) : timer_(loop.timer([this] { send(); })) {
    members_.reserve(kMaxMembers);
  }

  // For a member that has replies to send. Returns whether it will be called to send them instead.
  bool takes(Member& member, int64_t now_ns) {
    const bool busy = last_ != &member && now_ns - last_ns_ < kBusyNs;
    last_ = &member;
    last_ns_ = now_ns;
    if (!busy || members_.size() == kMaxMembers) return false;
    if (members_.empty()) timer_->start(0);
    members_.push_back(&member);
    return true;
  }
  // Before it is destroyed.
  void forget(Member& member) { std::ranges::replace(members_, &member, nullptr); }

 private:
  static constexpr size_t kMaxMembers = 128;
  static constexpr int64_t kBusyNs = 30 * kMicrosecond;

  void send() {
    for (Member* member : members_) {
      if (member != nullptr) member->send_replies();
    }
    for (Member* member : members_) {
      if (member != nullptr) member->read_requests();
    }
    members_.clear();
  }

  std::unique_ptr<net::Timer> timer_;
  std::vector<Member*> members_;
  const Member* last_ = nullptr;
  int64_t last_ns_ = 0;
};

}  // namespace stele::proxy
