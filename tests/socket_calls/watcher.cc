#include "tests/socket_calls/watcher.h"

#include <poll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>

// What _FORTIFY_SOURCE turns the plain calls into.
extern "C" {
int __poll_chk(pollfd*, nfds_t, int, size_t);
int __ppoll_chk(pollfd*, nfds_t, const timespec*, const sigset_t*, size_t);
}

namespace stele::socket_calls {
namespace {

constexpr size_t kMaxWatched = 8;
// Tags use all 64 bits, as pointers do.
constexpr uint64_t kFirstTag = 0xfedcba9800000000;

// One timeout in the shapes that the calls take.
class Timeout {
 public:
  explicit Timeout(Micros length)
      : forever_(length == kForever),
        spec_{length.count() / 1'000'000, length.count() % 1'000'000 * 1000},
        value_{spec_.tv_sec, spec_.tv_nsec / 1000},
        millis_(static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(length).count())) {}

  int millis() const { return forever_ ? -1 : millis_; }
  timespec* spec() { return forever_ ? nullptr : &spec_; }
  timeval* value() { return forever_ ? nullptr : &value_; }

 private:
  bool forever_;
  timespec spec_;
  timeval value_;
  int millis_;
};

int counted(int result, unsigned ready) {
  require(result == std::popcount(ready), "the result is not the number of ready descriptors");
  return static_cast<int>(ready);
}

}  // namespace

Epoll::Epoll() : fd_(must_open(epoll_create1(EPOLL_CLOEXEC))) {}

int Epoll::control(int operation, int fd, uint32_t events, uint64_t tag) const {
  epoll_event event{.events = events, .data = {.u64 = tag}};
  calling("epoll_ctl");
  return epoll_ctl(fd_.get(), operation, fd, operation == EPOLL_CTL_DEL ? nullptr : &event);
}

uint32_t Epoll::wait(Micros timeout, uint64_t tag) const {
  epoll_event events[4];
  calling("epoll_wait");
  const ssize_t count = must(epoll_wait(fd(), events, 4, Timeout(timeout).millis()));
  require(count > 0 || timeout != kForever, "a wait without a timeout returned nothing");
  if (count == 0) return 0;
  require(count == 1, "one descriptor gave several events");
  require(events[0].data.u64 == tag, "an event has the wrong data");
  require(events[0].events != 0, "an event is empty");
  return events[0].events;
}

Wait any_wait(Random& random) {
  return static_cast<Wait>(random.between(0, static_cast<size_t>(Wait::kEpollInEpoll)));
}

Wait wait_without_epoll(Random& random) {
  return static_cast<Wait>(random.below(static_cast<size_t>(Wait::kEpoll)));
}

Wait wait_with_mask(Random& random) {
  return random.pick({Wait::kPpoll, Wait::kPpollChk, Wait::kPselect, Wait::kEpollPwait});
}

Watcher::Watcher(Wait form, std::vector<int> fds) : form_(form), fds_(std::move(fds)) {
  require(fds_.size() <= kMaxWatched, "too many descriptors to watch");
  if (form < Wait::kEpoll) return;
  sets_.resize(form == Wait::kEpollInEpoll ? 2 : 1);
  for (size_t i = 0; i < fds_.size(); ++i) {
    must(sets_[0].control(EPOLL_CTL_ADD, fds_[i], EPOLLIN, kFirstTag + i));
  }
  if (sets_.size() == 2) must(sets_[1].control(EPOLL_CTL_ADD, sets_[0].fd(), EPOLLIN));
}

unsigned Watcher::wait(Micros timeout) const {
  const auto start = std::chrono::steady_clock::now();
  const auto ready = static_cast<unsigned>(must(attempt(timeout)));
  if (ready == 0) {
    require(timeout != kForever && std::chrono::steady_clock::now() - start >= timeout,
            "a wait returned nothing before its timeout");
  }
  return ready;
}

int Watcher::attempt(Micros timeout, const sigset_t* mask) const {
  switch (form_) {
    case Wait::kSelect:
    case Wait::kPselect:
      return by_select(timeout, mask);
    case Wait::kEpoll:
    case Wait::kEpollPwait:
    case Wait::kEpollOneEvent:
      return by_epoll(timeout, mask);
    case Wait::kEpollInPoll:
    case Wait::kEpollInEpoll:
      return by_nested_epoll(timeout);
    default:
      return by_poll(fds_, timeout, mask);
  }
}

int Watcher::by_poll(std::span<const int> fds, Micros timeout, const sigset_t* mask) const {
  // Stale revents must be overwritten, also in the last entry, whose descriptor is negative.
  std::array<pollfd, kMaxWatched + 1> entries;
  entries.fill({.fd = -1, .events = POLLIN, .revents = POLLIN});
  for (size_t i = 0; i < fds.size(); ++i) entries[i].fd = fds[i];
  const nfds_t count = fds.size() + 1;

  Timeout limit(timeout);
  int result;
  if (form_ == Wait::kPollChk) {
    calling("__poll_chk");
    result = __poll_chk(entries.data(), count, limit.millis(), sizeof entries);
  } else if (form_ == Wait::kPpoll) {
    calling("ppoll");
    result = ppoll(entries.data(), count, limit.spec(), mask);
  } else if (form_ == Wait::kPpollChk) {
    calling("__ppoll_chk");
    result = __ppoll_chk(entries.data(), count, limit.spec(), mask, sizeof entries);
  } else if (form_ == Wait::kRawPpoll) {
    calling("SYS_ppoll");
    result = static_cast<int>(syscall(SYS_ppoll, entries.data(), count, limit.spec(), nullptr, 0));
  } else {
    calling(form_ == Wait::kPoll ? "poll" : "poll on an epoll set");
    result = poll(entries.data(), count, limit.millis());
  }
  if (result < 0) return result;

  unsigned ready = 0;
  for (size_t i = 0; i < count; ++i) {
    if (entries[i].revents == 0) continue;
    require(i < fds.size() && (entries[i].revents & ~POLLHUP) == POLLIN, "revents is wrong");
    ready |= 1U << i;
  }
  return counted(result, ready);
}

int Watcher::by_select(Micros timeout, const sigset_t* mask) const {
  fd_set readable;
  FD_ZERO(&readable);
  int end = 0;
  for (int fd : fds_) {
    require(fd < FD_SETSIZE, "descriptors have leaked");
    FD_SET(fd, &readable);
    end = std::max(end, fd + 1);
  }
  fd_set urgent = readable;

  Timeout limit(timeout);
  calling(form_ == Wait::kSelect ? "select" : "pselect");
  const int result = form_ == Wait::kSelect
                         ? select(end, &readable, nullptr, &urgent, limit.value())
                         : pselect(end, &readable, nullptr, &urgent, limit.spec(), mask);
  if (result < 0) return result;

  unsigned ready = 0;
  for (size_t i = 0; i < fds_.size(); ++i) {
    require(!FD_ISSET(fds_[i], &urgent), "the set of exceptions was not cleared");
    if (FD_ISSET(fds_[i], &readable)) ready |= 1U << i;
  }
  return counted(result, ready);
}

int Watcher::by_epoll(Micros timeout, const sigset_t* mask) const {
  epoll_event events[kMaxWatched];
  const int room = form_ == Wait::kEpollOneEvent ? 1 : kMaxWatched;
  const int millis = Timeout(timeout).millis();
  calling(form_ == Wait::kEpollPwait ? "epoll_pwait" : "epoll_wait");
  const int result = form_ == Wait::kEpollPwait
                         ? epoll_pwait(sets_[0].fd(), events, room, millis, mask)
                         : epoll_wait(sets_[0].fd(), events, room, millis);
  if (result < 0) return result;
  require(result <= room, "there are more events than maxevents");

  unsigned ready = 0;
  for (int i = 0; i < result; ++i) {
    const uint64_t index = events[i].data.u64 - kFirstTag;
    require(index < fds_.size(), "an event has the wrong data");
    require((events[i].events & ~EPOLLHUP) == EPOLLIN, "an event has the wrong bits");
    ready |= 1U << index;
  }
  return counted(result, ready);
}

int Watcher::by_nested_epoll(Micros timeout) const {
  int outer;
  if (form_ == Wait::kEpollInPoll) {
    outer = by_poll(std::array{sets_[0].fd()}, timeout, nullptr);
  } else {
    epoll_event event;
    calling("epoll_wait on an epoll set");
    outer = epoll_wait(sets_[1].fd(), &event, 1, Timeout(timeout).millis());
  }
  if (outer <= 0) return outer;
  const int ready = by_epoll(kAtOnce, nullptr);
  require(ready != 0, "an epoll set was reported readable, but has no event");
  return ready;
}

}  // namespace stele::socket_calls
