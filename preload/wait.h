// A wait on descriptors of which some may have offers: the one way behind poll, select and epoll.
//
// `Set` is the application's call:
//   void gather(Watches&)       adds the active links whose input it asks about
//   int check()                 makes the call with no timeout
//   int sleep()                 makes the call as it was given
//   int add(const Watch&, int)  adds a link's input to a result of that count, and returns the new
//   void count_sleeper(int)     adds to the sleepers of what it waits on
#pragma once

#include "preload/connection.h"

namespace stele::preload {

struct Watch {
  Connection connection;
  size_t index;  // the set's own
  bool edge_triggered;
  bool ready;
};

class Watches {
 public:
  // Beyond the most that it holds, a link's replies go back to the socket.
  void add(int fd, size_t index, bool edge_triggered = false);
  bool empty() const { return count_ == 0; }
  void clear() { count_ = 0; }

  // Marks those that have input, and returns whether any is marked.
  bool look();
  bool expect_offer() const;
  // Returns true as soon as look() does, and false at the deadline or if nothing is expected.
  bool spin(int64_t deadline_ns);
  // Returns look()'s answer. If that is no, it is safe to sleep.
  bool withdraw();

  template <typename Set>
  int add_ready(Set& set, int count) {
    for (Watch& watch : all()) {
      if (watch.ready) count = set.add(watch, count);
    }
    return count;
  }

 private:
  std::span<Watch> all() { return {watches_, count_}; }

  Watch watches_[64];
  size_t count_ = 0;
};

inline constexpr int64_t kNoTimeout = INT64_MAX;

template <typename Set>
int wait_for(Set& set, int64_t timeout_ns) {
  // The longest that other descriptors and blocked signals wait for a spin.
  constexpr int64_t kCheckEveryNs = 8 * kMicrosecond;
  Watches watches;
  set.gather(watches);
  if (!watches.empty()) {
    // Before the kernel is asked as well, lest bytes move to the socket between the two.
    const bool any_offer = watches.look();
    const bool spins =
        !any_offer && timeout_ns >= kMillisecond && watches.expect_offer() && spin_credit.allows();
    const int64_t deadline_ns = spins ? now_ns() + kSpinNs : 0;
    for (bool checks = any_offer || spins || timeout_ns == 0; checks;) {
      int count = set.check();
      if (count < 0) return count;
      const int64_t time_ns = spins ? now_ns() : 0;
      const bool offered = spins && count == 0
                               ? watches.spin(std::min(deadline_ns, time_ns + kCheckEveryNs))
                               : watches.look();
      if (offered) count = watches.add_ready(set, count);
      if (spins && offered) spin_credit.win();
      if (count > 0 || timeout_ns == 0) return count;
      checks = time_ns < deadline_ns && watches.expect_offer();
      if (spins && time_ns >= deadline_ns) spin_credit.lose();
    }
  }
  if (timeout_ns == 0) return set.sleep();

  // From here on another thread's write asks for no offer.
  set.count_sleeper(1);
  watches.clear();
  set.gather(watches);
  int count = 0;
  if (watches.withdraw()) {
    count = set.check();
    if (count >= 0) count = watches.add_ready(set, count);
  }
  if (count == 0) count = set.sleep();
  set.count_sleeper(-1);
  return count;
}

}  // namespace stele::preload
