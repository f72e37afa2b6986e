// Readiness, as poll, select and epoll report it.

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/select.h>

#include <cerrno>

#include "tests/socket_calls/scenarios.h"
#include "tests/socket_calls/watcher.h"

namespace stele::socket_calls {
namespace {

// A pipe or an eventfd, which shares a set with the sockets.
class Bell {
 public:
  explicit Bell(bool is_pipe) {
    if (is_pipe) {
      Pipe pipe;
      out_ = std::move(pipe.out);
      in_ = std::move(pipe.in);
    } else {
      out_ = must_open(eventfd(0, EFD_CLOEXEC));
    }
  }

  int fd() const { return out_.get(); }

  void ring() {
    const uint64_t one = 1;
    expect_result(write(in_ ? in_.get() : fd(), &one, sizeof one), sizeof one);
    rung_ = true;
  }

  void answer() {
    require(std::exchange(rung_, false), "an empty pipe or eventfd was reported readable");
    uint64_t count;
    expect_result(read(fd(), &count, sizeof count), sizeof count);
  }

 private:
  Fd out_, in_;
  bool rung_ = false;
};

// A cold connection joins the set before it moves onto rings, and a warm one after.
Connection& cold_or_warm(Step& step) {
  return step.plan.one_in(3) ? step.open_cold() : step.borrow();
}

void request(Connection& connection, Random& plan) {
  connection.talk.queue_small(plan, plan.one_in(4) ? 3 : 1);
  connection.send();
}

void expect_events(uint32_t events, uint32_t wanted, Where where = Where::current()) {
  if (events == wanted) return;
  fail("got events " + std::to_string(events) + " instead of " + std::to_string(wanted), where);
}

// A short read shows that the socket is drained just as EAGAIN does, and nginx relies on that.
void serve_edges(Connection& connection, const Epoll& epoll, bool until_eagain, uint64_t tag = 0) {
  while (connection.talk.owed() > 0) {
    expect_events(epoll.wait(kForever, tag), EPOLLIN);
    if (!connection.read_reported() && !until_eagain) continue;
    constexpr size_t kRoom = 500;
    while (connection.read_now(kRoom) >= (until_eagain ? 1 : kRoom)) continue;
  }
}

}  // namespace

void level_triggered(Step& step) {
  Random& plan = step.plan;
  Bell bells[] = {Bell(true), Bell(false)};
  constexpr size_t kBells = 2;
  std::vector<int> fds = {bells[0].fd(), bells[1].fd()};
  std::vector<Connection*> connections(plan.between(1, 3));
  for (Connection*& connection : connections) {
    connection = &cold_or_warm(step);
    fds.push_back(connection->fd());
  }
  const Watcher watcher(any_wait(plan), fds);

  for (int round = 0; round < 40; ++round) {
    unsigned due = 0;
    for (size_t i = 0; i < fds.size(); ++i) {
      if (i < kBells ? !plan.one_in(6) : plan.one_in(4)) continue;
      due |= 1U << i;
      i < kBells ? bells[i].ring() : request(*connections[i - kBells], plan);
    }
    const Micros timeout = plan.pick({kForever, kForever, kAtOnce, Micros(50), Micros(1000)});
    while (due != 0) {
      const unsigned ready = watcher.wait(timeout);
      require(ready != 0 || due % (1U << kBells) == 0, "a pipe or eventfd was overlooked");
      for (size_t i = 0; i < fds.size(); ++i) {
        if (!(ready >> i & 1)) continue;
        if (i < kBells) {
          bells[i].answer();
        } else {
          connections[i - kBells]->read_reported();
          if (connections[i - kBells]->talk.owed() > 0) continue;
        }
        due &= ~(1U << i);
      }
    }
    if (plan.one_in(5)) {
      require(watcher.wait(plan.one_in(6) ? Micros(200) : kAtOnce) == 0,
              "a descriptor was reported readable with nothing outstanding");
    }
  }
}

// All three descriptors stay readable, and each must get its turn.
void nothing_starves(Step& step) {
  Connection& first = step.borrow();
  Connection& second = step.borrow();
  Bell bell(step.plan.one_in(2));
  const Wait form = step.plan.one_in(2) ? Wait::kEpollOneEvent : any_wait(step.plan);
  const Watcher watcher(form, {first.fd(), bell.fd(), second.fd()});
  for (int round = 0; round < 10; ++round) {
    request(first, step.plan);
    unsigned seen = watcher.wait(kForever);
    bell.ring();
    request(second, step.plan);
    while (seen != 0b111) {
      const unsigned ready = watcher.wait(kAtOnce);
      require(ready != 0, "descriptors stopped being readable without a read");
      seen |= ready;
    }
    bell.answer();
    first.receive();
    second.receive();
  }
}

// poll counts a descriptor that is ready both ways once, and select counts it twice.
void writable_too(Step& step) {
  Connection& connection = step.borrow();
  const int fd = connection.fd();
  const auto by_poll = [fd] {
    pollfd entries[] = {{.fd = fd, .events = POLLIN | POLLOUT}, {.fd = fd, .events = 0}};
    calling("poll");
    expect_result(poll(entries, 2, -1), 1);
    expect_events(entries[0].revents & ~POLLIN, POLLOUT);
    return (entries[0].revents & POLLIN) != 0;
  };
  const auto by_select = [fd] {
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(fd, &readable);
    fd_set writable = readable;
    calling("select");
    const int count = select(fd + 1, &readable, &writable, nullptr, nullptr);
    expect_result(count, FD_ISSET(fd, &readable) ? 2 : 1);
    require(FD_ISSET(fd, &writable), "the socket is not writable");
    return count == 2;
  };
  for (int round = 0; round < 20; ++round) {
    const bool polls = step.plan.one_in(2);
    require(!(polls ? by_poll() : by_select()), "readable with nothing outstanding");
    request(connection, step.plan);
    while (!(polls ? by_poll() : by_select())) sched_yield();
    connection.read_reported();
    connection.receive();
  }
}

void edge_triggered(Step& step) {
  const Epoll epoll;
  const auto add = [&](int fd) { must(epoll.control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET)); };
  const bool before_connect = step.plan.one_in(3);
  Connection& connection = before_connect ? step.open_cold(add) : cold_or_warm(step);
  if (!before_connect) add(connection.fd());

  for (int round = 0; round < 40; ++round) {
    request(connection, step.plan);
    if (step.plan.one_in(6)) {
      // Unread bytes give no endless edges, and do not hide the edge of the next reply.
      expect_events(epoll.wait(kForever), EPOLLIN);
      for (int extra = 0; epoll.wait(kAtOnce) != 0; ++extra) {
        require(extra < 20, "an edge is reported again and again");
      }
      request(connection, step.plan);
    }
    serve_edges(connection, epoll, step.plan.one_in(2));
    if (step.plan.one_in(4)) expect_events(epoll.wait(kAtOnce), 0);
  }
}

void one_shot(Step& step) {
  Connection& connection = cold_or_warm(step);
  const Epoll epoll;
  const uint32_t interest = EPOLLIN | EPOLLONESHOT | step.plan.pick<uint32_t>({0, EPOLLET});
  uint64_t tag = 0;
  must(epoll.control(EPOLL_CTL_ADD, connection.fd(), interest, tag));
  for (int round = 0; round < 30; ++round) {
    request(connection, step.plan);
    const bool pauses = step.plan.one_in(5);
    Random timing(step.plan.next());
    while (connection.talk.owed() > 0) {
      expect_events(epoll.wait(kForever, tag), EPOLLIN);
      if (pauses) pause_briefly(timing);
      expect_events(epoll.wait(kAtOnce, tag), 0);
      connection.read_reported();
      must(epoll.control(EPOLL_CTL_MOD, connection.fd(), interest, ++tag));
    }
  }
}

void changed_interest(Step& step) {
  Connection& connection = cold_or_warm(step);
  const int fd = connection.fd();
  const Epoll epoll;
  must(epoll.control(EPOLL_CTL_ADD, fd, EPOLLIN));
  for (uint64_t tag = 1; tag <= 30; ++tag) {
    request(connection, step.plan);
    if (step.plan.one_in(2)) Watcher(wait_without_epoll(step.plan), {fd}).wait(kForever);
    switch (step.plan.below(4)) {
      case 0:
        must(epoll.control(EPOLL_CTL_DEL, fd));
        expect_events(epoll.wait(kAtOnce), 0);
        expect_errno(epoll.control(EPOLL_CTL_MOD, fd, EPOLLIN), ENOENT);
        expect_events(epoll.wait(kAtOnce), 0);
        must(epoll.control(EPOLL_CTL_ADD, fd, EPOLLIN, tag));
        break;
      case 1: {
        const uint32_t interest = step.plan.pick<uint32_t>({0, EPOLLOUT});
        must(epoll.control(EPOLL_CTL_MOD, fd, interest, tag));
        expect_events(epoll.wait(interest ? kForever : kAtOnce, tag), interest);
        must(epoll.control(EPOLL_CTL_MOD, fd, EPOLLIN, tag));
        break;
      }
      case 2:
        must(epoll.control(EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLOUT, tag));
        while (epoll.wait(kForever, tag) != (EPOLLIN | EPOLLOUT)) sched_yield();
        must(epoll.control(EPOLL_CTL_MOD, fd, EPOLLIN, tag));
        break;
      default:
        must(epoll.control(EPOLL_CTL_MOD, fd, EPOLLIN, tag));
        expect_errno(epoll.control(EPOLL_CTL_ADD, fd, EPOLLOUT), EEXIST);
    }
    while (connection.talk.owed() > 0) {
      expect_events(epoll.wait(kForever, tag), EPOLLIN);
      connection.read_reported();
    }
  }
}

// Each set hears of every reply, whichever is asked first.
void two_epoll_sets(Step& step) {
  Connection& connection = cold_or_warm(step);
  const Epoll sets[2];
  for (size_t i = 0; i < 2; ++i) {
    const uint32_t interest = EPOLLIN | step.plan.pick<uint32_t>({0, EPOLLET});
    must(sets[i].control(EPOLL_CTL_ADD, connection.fd(), interest, i));
  }
  for (int round = 0; round < 30; ++round) {
    request(connection, step.plan);
    const size_t first = step.plan.below(2), second = 1 - first;
    if (step.plan.one_in(2)) expect_events(sets[first].wait(kForever, first), EPOLLIN);
    serve_edges(connection, sets[second], true, second);
    if (step.plan.one_in(2)) expect_events(sets[first].wait(kAtOnce, first), 0);
  }
}

}  // namespace stele::socket_calls
