// The ways in which a connection ends, none of which may lose a byte.

#include <sys/socket.h>

#include <cerrno>

#include "tests/socket_calls/child.h"
#include "tests/socket_calls/scenarios.h"

namespace stele::socket_calls {
namespace {

void queue_last_requests(Connection& connection, Random& plan) {
  connection.talk.queue_small(plan, plan.below(5));
  if (plan.one_in(5)) connection.talk.queue_large(plan);
}

void read_to_end(Connection& connection, Step& step) {
  connection.receive();
  connection.expect_end();
  step.note("EOF");
}

// TCP accepts writes until the peer's reset has come back.
void expect_broken_pipe(Connection& connection, Step& step) {
  const WriteCall& call = any_write(step.plan);
  ssize_t result;
  while ((result = call(connection.fd(), "\r\n")) > 0) sched_yield();
  expect_errno(result, EPIPE);
  step.note("EPIPE");
  connection.socket = Fd();
}

}  // namespace

void half_close(Step& step) {
  Connection& connection = step.open();
  queue_last_requests(connection, step.plan);
  connection.send();
  calling("shutdown");
  must(shutdown(connection.fd(), SHUT_WR));
  expect_errno(any_write(step.plan)(connection.fd(), command({"PING"})), EPIPE);
  read_to_end(connection, step);
  connection.socket = Fd();
}

void quit(Step& step) {
  Connection& connection = step.open();
  queue_last_requests(connection, step.plan);
  connection.talk.queue(command({"QUIT"}), "+OK\r\n");
  connection.send();
  if (step.plan.one_in(2)) pause_briefly(step.plan);
  read_to_end(connection, step);
  expect_broken_pipe(connection, step);
}

void killed(Step& step) {
  Connection& killer = step.borrow();
  Connection& victim = step.open();
  const std::string id = victim.ask({"CLIENT", "ID"});
  victim.set_blocking(step.plan.one_in(2));
  victim.round_trips(step.plan, 5);
  if (step.plan.one_in(2)) {
    // A reply that has begun to arrive outlives the kill.
    victim.talk.queue(command({"PING"}), "+PONG\r\n");
    victim.send();
    victim.receive(1);
  }
  killer.talk.queue(command({"CLIENT", "KILL", "ID", id}), ":1\r\n");
  killer.send();
  if (step.plan.one_in(2)) killer.receive();
  read_to_end(victim, step);
  expect_broken_pipe(victim, step);
  killer.receive();
}

void write_then_close(Step& step) {
  Connection& witness = step.open();
  const std::string list = witness.talk.key() + ":list";
  const std::string request = command({"RPUSH", list, "last words"});
  const auto write_last = [&]() -> Connection& {
    Connection& connection = step.open();
    expect_result(any_write(step.plan)(connection.fd(), request), std::ssize(request));
    return connection;
  };
  if (step.plan.one_in(2)) {
    write_last().socket = Fd();
  } else {
    Child([&] { write_last(); }).expect_success();
  }
  // The key differs between runs, so it must stay out of the replies.
  witness.talk.queue(command({"BRPOPLPUSH", list, list, "0"}), bulk("last words"));
  witness.talk.queue(command({"LLEN", list}), ":1\r\n");
  witness.settle();
  witness.round_trips(step.plan, 5);
}

}  // namespace stele::socket_calls
