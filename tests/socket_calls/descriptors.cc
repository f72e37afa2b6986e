// Descriptor numbers: duplicated, closed, and used again for something else.

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdio>

#include "tests/socket_calls/child.h"
#include "tests/socket_calls/scenarios.h"
#include "tests/socket_calls/watcher.h"

namespace stele::socket_calls {
namespace {

Fd duplicate(int fd, Random& plan) {
  const auto over_file = [](const auto& replace) {
    Fd file = file_holding("");
    expect_result(replace(file.get()), file.get());
    return file;
  };
  calling("dup or one of its kin");
  switch (plan.below(6)) {
    case 0:
      return must_open(dup(fd));
    case 1:
      return over_file([fd](int to) { return dup2(fd, to); });
    case 2:
      return over_file([fd](int to) { return dup3(fd, to, O_CLOEXEC); });
    case 3:
      return must_open(fcntl(fd, F_DUPFD, 200));
    case 4:
      return must_open(fcntl64(fd, F_DUPFD_CLOEXEC, 0));
    default:
      return must_open(syscall(SYS_dup, fd));
  }
}

// Returns how.
const char* close_somehow(Fd socket, Random& plan) {
  const int fd = socket.release();
  switch (plan.below(4)) {
    case 0:
      calling("SYS_close");
      must(syscall(SYS_close, fd));
      return "SYS_close";
    case 1: {
      calling("fclose");
      FILE* stream = fdopen(fd, "r");
      require(stream != nullptr && fclose(stream) == 0, "the stream did not open and close");
      return "fclose";
    }
    case 2:
      calling("close_range");
      must(close_range(fd, fd, 0));
      expect_errno(any_write(plan)(fd, "x"), EBADF);
      return "close_range";
    default:
      calling("close");
      must(close(fd));
      expect_errno(any_write(plan)(fd, "x"), EBADF);
      return "close";
  }
}

// Takes the free numbers below `number`, so that it is the next to be given out.
std::vector<Fd> fill_below(int number) {
  std::vector<Fd> fillers;
  for (;;) {
    Fd filler = must_open(eventfd(0, EFD_CLOEXEC));
    if (filler.get() >= number) return fillers;
    fillers.push_back(std::move(filler));
  }
}

// Each direction has a raw call at its far end, which tells where the bytes really went.
void expect_conduit(int in, int out, bool is_file = false) {
  constexpr std::string_view kText = "not for the proxy\r\n";
  for (const bool raw_write : {false, true}) {
    calling("write to a reused number");
    expect_result(raw_write ? syscall(SYS_write, in, kText.data(), kText.size())
                            : write(in, kText.data(), kText.size()),
                  kText.size());
    if (is_file) must(lseek(out, -std::ssize(kText), SEEK_END));
    char room[64];
    calling("read from a reused number");
    expect_result(
        raw_write ? read(out, room, sizeof room) : syscall(SYS_read, out, room, sizeof room),
        kText.size());
    require(std::string_view(room, kText.size()) == kText, "the bytes are wrong");
  }
}

void use_next_number(Step& step) {
  switch (step.plan.below(5)) {
    case 0: {
      const Fd file = file_holding("");
      return expect_conduit(file.get(), file.get(), true);
    }
    case 1: {
      const Fd zeros = must_open(open("/dev/zero", O_RDONLY | O_CLOEXEC));
      char byte = 1;
      calling("read and write on /dev/zero");
      expect_errno(write(zeros.get(), &byte, 1), EBADF);
      expect_result(read(zeros.get(), &byte, 1), 1);
      return require(byte == 0, "the byte is wrong");
    }
    case 2: {
      const Pipe pipe;
      require(Watcher(wait_without_epoll(step.plan), {pipe.out.get()}).wait(kAtOnce) == 0,
              "an empty pipe was reported readable");
      return expect_conduit(pipe.in.get(), pipe.out.get());
    }
    case 3: {
      int ends[2];
      must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
      const Fd near(ends[0]), far(ends[1]);
      expect_conduit(near.get(), far.get());
      return expect_conduit(far.get(), near.get());
    }
    default:
      step.open().round_trips(step.plan, 10);
  }
}

// dup2 closes what was there: the number becomes another connection's, and then a pipe's.
void overwrite(Connection& connection, Step& step) {
  const Fd number = std::move(connection.socket);
  Connection& other = step.open();
  Fd original = std::exchange(other.socket, Fd(number.get()));
  calling("dup2");
  must(dup2(original.get(), number.get()));
  other.round_trips(step.plan, 10);
  std::exchange(other.socket, std::move(original)).release();

  const Pipe pipe;
  calling("dup3");
  must(dup3(pipe.in.get(), number.get(), O_CLOEXEC));
  expect_conduit(number.get(), pipe.out.get());
  other.round_trips(step.plan, 5);
}

}  // namespace

void duplicates(Step& step) {
  Connection& connection = step.open();
  const Watcher watcher(Wait::kEpoll, {connection.fd()});
  connection.talk.queue_small(step.plan);
  connection.send();
  expect_result(dup2(connection.fd(), connection.fd()), connection.fd());
  Fd other = duplicate(connection.fd(), step.plan);
  const auto maybe_swap = [&] {
    if (step.plan.one_in(2)) std::swap(connection.socket, other);
  };
  for (int round = 0; round < 20; ++round) {
    if (step.plan.one_in(5)) connection.set_blocking(step.plan.one_in(2));
    connection.talk.queue_small(step.plan);
    maybe_swap();
    connection.send(step.plan.below(connection.talk.unsent().size()));
    maybe_swap();
    connection.send();
    maybe_swap();
    connection.receive(step.plan.below(connection.talk.owed()));
  }

  // An epoll set keeps a socket until its last descriptor closes, under whichever it was added.
  other = Fd();
  for (int round = 0; round < 10; ++round) {
    connection.talk.queue_small(step.plan);
    connection.send();
    watcher.wait(kForever);
    connection.read_reported();
    connection.receive();
  }
}

void reused_number(Step& step) {
  Connection& witness = step.borrow();
  Connection& connection = step.open();
  const std::string id = connection.ask({"CLIENT", "ID"});
  const Watcher watcher(Wait::kEpoll, {connection.fd()});
  const std::vector<Fd> fillers = fill_below(connection.fd());
  connection.round_trips(step.plan, 5);
  if (step.plan.one_in(2)) {
    connection.talk.queue_small(step.plan);
    connection.send();
    if (step.plan.one_in(2)) watcher.wait(kForever);
  }
  if (step.plan.one_in(4)) {
    overwrite(connection, step);
  } else {
    step.note(close_somehow(std::move(connection.socket), step.plan));
    use_next_number(step);
  }
  require(watcher.wait(kAtOnce) == 0, "a closed socket is still in its epoll set");
  while (!witness.ask({"CLIENT", "LIST", "ID", id}).empty()) sched_yield();
}

// A daemon closes every descriptor that it does not know, and so any that a library holds.
void closed_ranges(Step& step) {
  Child([&] {
    Connection& connection = step.open();
    const unsigned fd = connection.fd();
    connection.talk.queue_small(step.plan);
    connection.send();
    calling("close_range");
    if (fd > 3) must(close_range(3, fd - 1, 0));
    must(close_range(fd + 1, ~0U, 0));
    const Pipe pipes[4];
    connection.receive();
    connection.round_trips(step.plan, 20);
    connection.socket = Fd();
    for (const Pipe& pipe : pipes) expect_conduit(pipe.in.get(), pipe.out.get());
    step.open().round_trips(step.plan, 10);
  }).expect_success();
}

}  // namespace stele::socket_calls
