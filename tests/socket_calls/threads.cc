// Several threads, on one connection or each on its own.

#include <pthread.h>
#include <sys/socket.h>

#include <optional>
#include <thread>

#include "tests/socket_calls/child.h"
#include "tests/socket_calls/scenarios.h"
#include "tests/socket_calls/watcher.h"

namespace stele::socket_calls {

void reader_and_writer(Step& step) {
  Connection& connection = step.borrow();
  Conversation& talk = connection.talk;
  talk.queue_small(step.plan, 60);
  if (step.plan.one_in(3)) talk.queue_large(step.plan);
  talk.queue_small(step.plan, 60);
  // How far the writer may run ahead, in bytes of replies.
  const size_t window = step.plan.pick<size_t>({0, 300, SIZE_MAX});
  std::optional<Watcher> watcher;
  if (step.plan.one_in(2)) watcher.emplace(any_wait(step.plan), std::vector{connection.fd()});

  const std::jthread writer([&] {
    while (!talk.unsent().empty()) {
      while (talk.owed() > window) std::this_thread::yield();
      connection.send(talk.rest_of_request());
    }
  });
  while (!talk.unread().empty()) {
    if (watcher) {
      watcher->wait(kForever);
      require(connection.read_now(50'000) > 0, "EAGAIN though the socket was reported readable");
    } else {
      // MSG_WAITALL for more than this could wait for requests that the window holds back.
      connection.receive(std::max<size_t>(talk.owed(), 1));
    }
  }
}

void own_connections(Step& step) {
  std::vector<std::jthread> threads;
  for (size_t count = step.plan.between(2, 4); count > 0; --count) {
    threads.emplace_back(
        [&connection = step.open_cold(), plan = Random(step.plan.next())]() mutable {
          connection.round_trips(plan, 60);
        });
  }
  // The child must not inherit a lock that one of the threads holds.
  if (step.plan.one_in(2)) Child([&] { step.open().round_trips(step.plan, 5); }).expect_success();
  calling("pthread_join");
}

void cancelled_reader(Step& step) {
  Connection& connection = step.borrow();
  connection.set_blocking(true);
  for (int round = 0; round < 3; ++round) {
    // A raw system call is no cancellation point.
    Wait form = any_wait(step.plan);
    if (form == Wait::kRawPpoll) form = Wait::kPoll;
    const Watcher watcher(form, {connection.fd()});
    const ReadCall* call = step.plan.one_in(2) ? &any_read(step.plan) : nullptr;
    std::atomic<bool> started = false;
    std::function<void()> body = [&] {
      connection.round_trips(step.plan, 3);
      started = true;
      char room[16];
      call ? (*call)(connection.fd(), room) : watcher.attempt(kForever);
      fail("a wait returned with nothing outstanding");
    };
    Random timing(step.plan.next());

    pthread_t thread;
    const auto run = [](void* function) -> void* {
      (*static_cast<std::function<void()>*>(function))();
      return nullptr;
    };
    expect_result(pthread_create(&thread, nullptr, run, &body), 0);
    while (!started) std::this_thread::yield();
    if (timing.one_in(2)) pause_briefly(timing);
    calling("pthread_cancel");
    expect_result(pthread_cancel(thread), 0);
    void* outcome = nullptr;
    expect_result(pthread_join(thread, &outcome), 0);
    require(outcome == PTHREAD_CANCELED, "the thread was not cancelled");
    connection.round_trips(step.plan, 5);
  }
}

// One thread is already waiting when another gives it a socket to watch, or shuts that down.
void woken_by_thread(Step& step) {
  Connection& connection = step.open();
  const Epoll epoll;
  for (int round = 0; round < 4; ++round) {
    std::jthread waiter([&] { require(epoll.wait(kForever) == EPOLLIN, "the event is wrong"); });
    pause_briefly(step.plan);
    connection.round_trips(step.plan, 3);
    connection.talk.queue_small(step.plan);
    connection.send();
    must(epoll.control(EPOLL_CTL_ADD, connection.fd(), EPOLLIN));
    waiter.join();
    connection.read_reported();
    connection.receive();
    must(epoll.control(EPOLL_CTL_DEL, connection.fd()));
  }
  std::jthread reader([&] { connection.expect_end(); });
  pause_briefly(step.plan);
  calling("shutdown");
  must(shutdown(connection.fd(), step.plan.pick({SHUT_RD, SHUT_RDWR})));
  reader.join();
  step.note("EOF");
  connection.socket = Fd();
}

}  // namespace stele::socket_calls
