// Reads and writes on one connection, from one thread.

#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstdio>

#include "tests/socket_calls/scenarios.h"
#include "tests/socket_calls/watcher.h"

namespace stele::socket_calls {
namespace {

void overlap(Connection& connection, Random& plan, size_t rounds) {
  Conversation& talk = connection.talk;
  for (; rounds > 0; --rounds) {
    talk.queue_small(plan, plan.between(1, 3));
    connection.send(plan.between(0, talk.unsent().size()));
    connection.receive(plan.one_in(2) ? talk.owed() : plan.between(0, talk.owed()));
    if (talk.owed() == 0 && plan.one_in(4)) connection.expect_quiet();
  }
  connection.settle();
}

size_t available(const Connection& connection) {
  int count = -1;
  calling("ioctl(FIONREAD)");
  must(ioctl(connection.fd(), FIONREAD, &count));
  require(static_cast<size_t>(count) <= connection.talk.owed(), "more is available than is owed");
  return count;
}

void set_receive_timeout(const Connection& connection, timeval timeout) {
  must(setsockopt(connection.fd(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
}

}  // namespace

void round_trips(Step& step) {
  Connection& connection = step.borrow();
  for (int i = 0; i < 4; ++i) {
    connection.set_blocking(step.plan.one_in(2));
    connection.round_trips(step.plan, 40);
  }
}

void overlapping_requests(Step& step) { overlap(step.borrow(), step.plan, 60); }

// The large command comes last: a peer may stop reading while its replies are not taken.
void large_values(Step& step) {
  Connection& connection = step.borrow();
  for (int i = 0; i < 3; ++i) {
    connection.talk.queue_small(step.plan, step.plan.below(4));
    connection.talk.queue_large(step.plan);
    connection.settle();
    connection.round_trips(step.plan, 5);
  }
}

// Writes until EAGAIN, so that both directions depend on their edges.
void full_buffers(Step& step) {
  Connection& connection = step.borrow();
  Conversation& talk = connection.talk;
  for (int i = 0; i < 4; ++i) {
    talk.queue_small(step.plan, step.plan.below(300));
    talk.queue_large(step.plan);
  }
  const Epoll epoll;
  must(epoll.control(EPOLL_CTL_ADD, connection.fd(), EPOLLIN | EPOLLOUT | EPOLLET));
  while (!talk.unread().empty()) {
    const uint32_t events = epoll.wait(kForever);
    if (events & EPOLLIN) {
      connection.read_reported();
      while (connection.read_now(100'000) > 0) continue;
    }
    if (events & EPOLLOUT) {
      while (!talk.unsent().empty() && connection.write_now() > 0) continue;
    }
  }
}

void zero_lengths(Step& step) {
  Connection& connection = step.borrow();
  const int fd = connection.fd();
  char room[1];
  for (int i = 0; i < 10; ++i) {
    expect_result(any_write(step.plan)(fd, ""), 0);
    calling("read");
    expect_result(read(fd, room, 0), 0);
    const iovec nothing{room, 0};
    calling("readv");
    expect_result(readv(fd, &nothing, 1), 0);

    connection.talk.queue_small(step.plan);
    connection.send();
    Watcher(wait_without_epoll(step.plan), {fd}).wait(kForever);
    expect_result(any_read(step.plan)(fd, {room, 0}), 0);
    connection.receive();
  }
}

void receive_timeout(Step& step) {
  Connection& connection = step.borrow();
  Conversation& talk = connection.talk;
  connection.set_blocking(true);
  talk.queue_small(step.plan);
  connection.send(step.plan.below(talk.unsent().size()));
  set_receive_timeout(connection, {.tv_usec = 1000});
  std::string room(talk.unread().size() + 1, '\0');
  expect_errno(any_read(step.plan)(connection.fd(), room), EAGAIN);

  // MSG_WAITALL gives what it has when the time is up.
  connection.send();
  Watcher(wait_without_epoll(step.plan), {connection.fd()}).wait(kForever);
  const ssize_t size = must(read_with_flags(step.plan)(connection.fd(), room, MSG_WAITALL));
  require(size > 0, "the stream ended early");
  talk.taken(room.substr(0, size));

  set_receive_timeout(connection, {.tv_sec = step_deadline_seconds()});
  connection.receive();
  connection.round_trips(step.plan, 10);
  set_receive_timeout(connection, {});
}

void bytes_available(Step& step) {
  Connection& connection = step.borrow();
  for (int i = 0; i < 20; ++i) {
    available(connection);
    connection.talk.queue_small(step.plan, step.plan.between(1, 3));
    connection.send();
    if (step.plan.one_in(2)) {
      Watcher(wait_without_epoll(step.plan), {connection.fd()}).wait(kForever);
      require(available(connection) > 0, "nothing is available on a readable socket");
    }
    if (step.plan.one_in(2)) connection.receive(step.plan.below(connection.talk.owed()));
    while (available(connection) < connection.talk.owed()) sched_yield();
    if (step.plan.one_in(3)) pause_briefly(step.plan);
    const size_t owed = connection.talk.owed();
    require(connection.read_now(owed) == owed, "a read gave less than was available");
  }
}

void hidden_calls(Step& step) {
  Connection& connection = step.open();
  connection.set_blocking(true);
  connection.uses_hidden_calls = true;
  connection.round_trips(step.plan, 20);
  overlap(connection, step.plan, 20);
  if (step.plan.one_in(3)) connection.talk.queue_large(step.plan);
  connection.settle();
}

// The C library's streams make their calls internally, where no preloaded library sees them.
void standard_io(Step& step) {
  Connection& connection = step.open();
  Conversation& talk = connection.talk;
  connection.set_blocking(true);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(fdopen(connection.fd(), "r+"), fclose);
  require(stream != nullptr, "fdopen failed");
  for (int i = 0; i < 30; ++i) {
    talk.queue_small(step.plan, step.plan.between(1, 3));
    if (step.plan.one_in(2)) {
      connection.send(step.plan.below(talk.unsent().size()));
      const size_t size = step.plan.between(1, talk.unsent().size());
      calling("fwrite");
      require(fwrite(talk.unsent().data(), size, 1, stream.get()) == 1, "the write failed");
      must(fflush(stream.get()));
      talk.sent(size);
    }
    connection.send();
    if (step.plan.one_in(2)) {
      // The stream reads ahead, so it has to take the end of the replies.
      connection.receive(step.plan.below(talk.owed()));
      std::string rest(talk.owed(), '\0');
      calling("fread");
      require(fread(rest.data(), rest.size(), 1, stream.get()) == 1, "the read failed");
      talk.taken(rest);
    }
    connection.receive();
  }
  connection.socket.release();
}

}  // namespace stele::socket_calls
