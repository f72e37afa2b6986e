// Looks at a thread's links, since shared memory raises no events. It spins for those that expect
// something within microseconds, giving the loop a turn every few, and it sweeps those that have
// replies on offer. With neither it does nothing.
//
// A member may join, leave or be destroyed from any callback. Nothing here allocates per request.
#pragma once

#include <memory>
#include <vector>

#include "common/net/loop.h"

namespace stele::proxy {

class Poller {
 public:
  class Member {
   public:
    // Does any work that the link has, and returns whether there was some.
    virtual bool poll(int64_t now_ns) = 0;
    // It is polled no more, unless it asks again.
    virtual void on_polling_ended() = 0;
    // It is swept no more, unless it asks again.
    virtual void sweep() = 0;

    bool polled() const { return polled_; }

   protected:
    ~Member() = default;

   private:
    friend Poller;
    int64_t until_ns_ = 0;
    bool polled_ = false;
    bool swept_ = false;
  };

  static constexpr int64_t kSweepNs = 500 * kMicrosecond;

  explicit Poller(net::Loop& loop);

  // Polls the member until then, and for a while longer if it is spinning for others anyway.
  // Returns false if it has too many members.
  [[nodiscard]] bool poll_until(Member& member, int64_t until_ns);
  // For a member that is polled already. It does nothing for others.
  void set_deadline(Member& member, int64_t until_ns) { member.until_ns_ = until_ns; }
  void sweep_soon(Member& member);
  // Before it is destroyed.
  void forget(Member& member);

 private:
  void spin();
  void end_polling(int64_t before_ns);
  void sweep();

  net::Loop& loop_;
  std::unique_ptr<net::Timer> spin_timer_;
  std::unique_ptr<net::Timer> sweep_timer_;
  // Null stands for a member that has left. A timer is running if its list is not empty.
  std::vector<Member*> polled_;
  std::vector<Member*> swept_;
};

}  // namespace stele::proxy
