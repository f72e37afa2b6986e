// Every form of waiting for input, behind one interface.

#pragma once

#include <sys/epoll.h>

#include <chrono>
#include <csignal>
#include <span>
#include <vector>

#include "tests/socket_calls/check.h"
#include "tests/socket_calls/random.h"

namespace stele::socket_calls {

using Micros = std::chrono::microseconds;
inline constexpr Micros kForever{-1};
inline constexpr Micros kAtOnce{0};

class Epoll {
 public:
  Epoll();
  int fd() const { return fd_.get(); }

  // Returns what epoll_ctl does. `tag` comes back with the events.
  int control(int operation, int fd, uint32_t events = 0, uint64_t tag = 0) const;

  // For a set with one member: its events, or 0 if there are none.
  uint32_t wait(Micros timeout, uint64_t tag = 0) const;

 private:
  Fd fd_;
};

enum class Wait {
  kPoll,
  kPollChk,
  kPpoll,
  kPpollChk,
  kSelect,
  kPselect,
  kRawPpoll,
  kEpoll,
  kEpollPwait,
  kEpollOneEvent,
  kEpollInPoll,
  kEpollInEpoll,
};

Wait any_wait(Random& random);
Wait wait_without_epoll(Random& random);
Wait wait_with_mask(Random& random);

// A level-triggered wait on a fixed set. Bit i of a result says that descriptor i is readable.
class Watcher {
 public:
  Watcher(Wait form, std::vector<int> fds);

  // Fails on an error, and on an empty result before the timeout.
  unsigned wait(Micros timeout) const;

  // Returns -1 on an error. Only the forms of wait_with_mask() apply `mask`.
  int attempt(Micros timeout, const sigset_t* mask = nullptr) const;

 private:
  int by_poll(std::span<const int> fds, Micros timeout, const sigset_t* mask) const;
  int by_select(Micros timeout, const sigset_t* mask) const;
  int by_epoll(Micros timeout, const sigset_t* mask) const;
  int by_nested_epoll(Micros timeout) const;

  Wait form_;
  std::vector<int> fds_;
  std::vector<Epoll> sets_;  // The first holds the descriptors, and the second holds the first.
};

}  // namespace stele::socket_calls
