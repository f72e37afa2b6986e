// The three kinds of set that wait_for() takes. In each, `call(bool sleeps)` makes the
// application's own call, with its timeout or with none.
#pragma once

#include <poll.h>
#include <sys/select.h>

#include <cstring>

#include "preload/epoll_sets.h"
#include "preload/wait.h"

namespace stele::preload {

template <typename Call>
class PollSet {
 public:
  PollSet(pollfd* entries, nfds_t count, Call call) : entries_(entries, count), call_(call) {}

  void gather(Watches& watches) const {
    for (size_t i = 0; i < entries_.size(); ++i) {
      const pollfd& entry = entries_[i];
      if ((entry.events & kInput) != 0 && active_links.contains(entry.fd)) watches.add(entry.fd, i);
    }
  }
  int check() { return call_(false); }
  int sleep() { return call_(true); }
  int add(const Watch& watch, int count) {
    pollfd& entry = entries_[watch.index];
    count += entry.revents == 0;
    entry.revents |= entry.events & kInput;
    return count;
  }
  void count_sleeper(int change) const {
    for (const pollfd& entry : entries_) {
      Descriptor* socket = (entry.events & kInput) != 0 ? find_socket(entry.fd) : nullptr;
      if (socket != nullptr) socket->sleepers += change;
    }
  }

 private:
  static constexpr short kInput = POLLIN | POLLRDNORM;

  std::span<pollfd> entries_;
  Call call_;
};

// For at most FD_SETSIZE descriptors and a set to read. The sets may be shorter than an fd_set.
template <typename Call>
class SelectSet {
 public:
  SelectSet(int count, fd_set* reads, fd_set* writes, fd_set* errors, Call call)
      : count_(count), sets_{reads, writes, errors}, call_(call) {
    for (size_t i = 0; i < std::size(sets_); ++i) {
      if (sets_[i] != nullptr) std::memcpy(&asked_[i], sets_[i], set_bytes());
    }
  }

  void gather(Watches& watches) const {
    active_links.for_each([&](int fd) {
      if (fd < count_ && FD_ISSET(fd, &asked_[0])) watches.add(fd, 0);
    });
  }
  int check() { return ask(false); }
  int sleep() { return ask(true); }
  int add(const Watch& watch, int count) {
    count += !FD_ISSET(watch.connection.fd(), sets_[0]);
    FD_SET(watch.connection.fd(), sets_[0]);
    return count;
  }
  void count_sleeper(int change) const {
    for (int fd = 0; fd < count_; ++fd) {
      Descriptor* socket = FD_ISSET(fd, &asked_[0]) ? find_socket(fd) : nullptr;
      if (socket != nullptr) socket->sleepers += change;
    }
  }

 private:
  size_t set_bytes() const { return (count_ + NFDBITS - 1) / NFDBITS * sizeof(fd_mask); }
  // Each call overwrites the question with its answer.
  int ask(bool sleeps) {
    for (size_t i = 0; i < std::size(sets_); ++i) {
      if (sets_[i] != nullptr) std::memcpy(sets_[i], &asked_[i], set_bytes());
    }
    return call_(sleeps);
  }

  int count_;
  fd_set* sets_[3];
  fd_set asked_[3];
  Call call_;
};

template <typename Call>
class EpollSet {
 public:
  EpollSet(int epoll_fd, epoll_event* events, int max_events, Call call)
      : epoll_fd_(epoll_fd), events_(events), max_events_(max_events), call_(call) {}

  void gather(Watches& watches) const {
    active_links.for_each([&](int fd) {
      const Descriptor& socket = descriptors[fd];
      if (epoll_watches(epoll_fd_, socket))
        watches.add(fd, 0, (socket.epoll_events & EPOLLET) != 0);
    });
  }
  int check() { return call_(false); }
  int sleep() { return call_(true); }
  int add(const Watch& watch, int count) {
    // Another thread may have taken it out of the set during a spin.
    Descriptor& socket = watch.connection.descriptor();
    if (!epoll_watches(epoll_fd_, socket)) return count;
    const uint64_t data = socket.epoll_data;
    epoll_event* event = std::find_if(events_, events_ + count, [data](const epoll_event& found) {
      return found.data.u64 == data;
    });
    if (event == events_ + max_events_) return count;
    if (event == events_ + count) {
      *event = {0, {.u64 = data}};
      ++count;
    }
    event->events |= socket.epoll_events & (EPOLLIN | EPOLLRDNORM);
    if (watch.edge_triggered) socket.reported_end = watch.connection.offer().end();
    return count;
  }
  void count_sleeper(int change) const {
    if (Descriptor* set = find_descriptor(epoll_fd_)) set->sleepers += change;
  }

 private:
  int epoll_fd_;
  epoll_event* events_;
  int max_events_;
  Call call_;
};

}  // namespace stele::preload
