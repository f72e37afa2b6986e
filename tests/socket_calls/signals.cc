// Signals that arrive during calls, and calls made by their handlers.

#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>

#include "tests/socket_calls/scenarios.h"
#include "tests/socket_calls/watcher.h"

namespace stele::socket_calls {
namespace {

constexpr std::string_view kPing = "*1\r\n$4\r\nPING\r\n";
constexpr std::string_view kPong = "+PONG\r\n";

// Raises SIGUSR1 again and again, as no process can tell when its own call has begun. The handler
// passes `action` the number of the tick, from 1.
class Ticker {
 public:
  Ticker(int flags, Random& plan, std::function<void(int tick)> action = {})
      : action_(std::move(action)), gaps_(plan.next()) {
    current_ = this;
    struct sigaction handling {};
    handling.sa_handler = [](int) { current_.load()->tick(); };
    handling.sa_flags = flags;
    must(sigaction(SIGUSR1, &handling, nullptr));
    sigevent event{.sigev_signo = SIGUSR1, .sigev_notify = SIGEV_SIGNAL};
    must(timer_create(CLOCK_MONOTONIC, &event, &timer_));
    arm();
  }
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    signal(SIGUSR1, SIG_IGN);
    timer_delete(timer_);
  }

  int ticks() const { return ticks_; }

 private:
  // The gap starts when the handler ends, so that the interrupted code gets to run.
  void arm() {
    const itimerspec next{
        .it_value = {.tv_nsec = 1000 * static_cast<long>(gaps_.between(20, 300))}};
    must(timer_settime(timer_, 0, &next, nullptr));
  }

  void tick() {
    const int saved = errno;
    const int number = ++ticks_;
    if (action_) action_(number);
    arm();
    errno = saved;
  }

  static inline std::atomic<Ticker*> current_;
  std::function<void(int)> action_;
  Random gaps_;
  std::atomic<int> ticks_ = 0;
  timer_t timer_{};
};

void write_ping(int fd) {
  calling("write");
  expect_result(write(fd, kPing.data(), kPing.size()), kPing.size());
}

void read_pong(int fd) {
  char reply[kPong.size()];
  calling("read");
  for (size_t size = 0; size < sizeof reply;) {
    const ssize_t count = must(read(fd, reply + size, sizeof reply - size));
    require(count > 0, "the stream ended early");
    size += count;
  }
  require(std::string_view(reply, sizeof reply) == kPong, "the reply is not PONG");
}

}  // namespace

// SA_RESTART restarts no poll, select or epoll_wait, nor a read that has a timeout.
void interrupted_wait(Step& step) {
  Connection& connection = step.borrow();
  const int fd = connection.fd();
  connection.set_blocking(true);
  for (int round = 0; round < 5; ++round) {
    const Watcher watcher(any_wait(step.plan), {fd});
    const bool reads = step.plan.one_in(2), restarts = step.plan.one_in(2);
    const timeval timeout{.tv_sec = reads && restarts ? step_deadline_seconds() : 0}, none{};
    must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    connection.round_trips(step.plan, 3);
    connection.talk.queue_small(step.plan);
    connection.send(step.plan.below(connection.talk.unsent().size()));
    {
      const Ticker ticker(restarts ? SA_RESTART : 0, step.plan);
      char room[16];
      expect_errno(reads ? any_read(step.plan)(fd, room) : watcher.attempt(kForever), EINTR);
      require(ticker.ticks() > 0, "EINTR without a signal");
    }
    must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &none, sizeof none));
    connection.settle();
  }
}

// The handler sends the request whose reply the read that it interrupted is waiting for.
void restarted_read(Step& step) {
  Connection& connection = step.borrow();
  const int fd = connection.fd();
  connection.set_blocking(true);
  for (int round = 0; round < 5; ++round) {
    connection.round_trips(step.plan, 3);
    const auto when = static_cast<int>(step.plan.between(1, 3));
    const Ticker ticker(SA_RESTART, step.plan, [=](int tick) {
      if (tick == when) write_ping(fd);
    });
    read_pong(fd);
  }
}

// The signal is let in only during the wait, so the first one must end it.
void masked_wait(Step& step) {
  Connection& connection = step.borrow();
  const Watcher watcher(wait_with_mask(step.plan), {connection.fd()});
  sigset_t blocked, open;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  must(sigprocmask(SIG_BLOCK, &blocked, &open));
  for (int round = 0; round < 5; ++round) {
    const Ticker ticker(SA_RESTART, step.plan);
    connection.round_trips(step.plan, step.plan.below(4));
    require(ticker.ticks() == 0, "a blocked signal was delivered");
    expect_errno(watcher.attempt(kForever, &open), EINTR);
    require(ticker.ticks() > 0, "EINTR without a signal");
    sigset_t after;
    must(sigprocmask(SIG_BLOCK, nullptr, &after));
    require(sigismember(&after, SIGUSR1) == 1, "the signal mask was not restored");
  }
  must(sigprocmask(SIG_SETMASK, &open, nullptr));
}

// All requests are the same, so the replies are known wherever the handler's writes fall.
void io_in_handler(Step& step) {
  Connection& shared = step.borrow();
  Connection& handlers_own = step.open();
  shared.set_blocking(true);
  handlers_own.set_blocking(true);
  constexpr int kTicks = 20;
  {
    const Ticker ticker(SA_RESTART, step.plan, [&](int tick) {
      if (tick > kTicks) return;
      write_ping(shared.fd());
      write_ping(handlers_own.fd());
      read_pong(handlers_own.fd());
    });
    for (int answered = 0; answered < kTicks;) {
      write_ping(shared.fd());
      read_pong(shared.fd());
      for (; answered < std::min(ticker.ticks(), kTicks); ++answered) read_pong(shared.fd());
    }
  }
  shared.round_trips(step.plan, 3);
}

}  // namespace stele::socket_calls
