// Connections that cross fork and exec.

#include <fcntl.h>
#include <spawn.h>

#include <cstdlib>

#include "tests/socket_calls/child.h"
#include "tests/socket_calls/scenarios.h"

namespace stele::socket_calls {
namespace {

constexpr char kThisProgram[] = "/proc/self/exe";

void pass_baton(const Pipe& pipe) { expect_result(write(pipe.in.get(), "", 1), 1); }

void await_baton(const Pipe& pipe) {
  char baton;
  calling("read, waiting for the other process");
  expect_result(read(pipe.out.get(), &baton, 1), 1);
}

// Leaves a reply outstanding, perhaps partly read, and perhaps a request partly sent.
void leave_unfinished(Connection& connection, Random& plan) {
  connection.talk.queue_small(plan, 2);
  connection.send(connection.talk.unsent().size() - (plan.one_in(2) ? plan.below(10) : 0));
  if (plan.one_in(2)) connection.receive(plan.below(connection.talk.owed()));
}

std::string contents(const char* number) {
  const Fd file(atoi(number));
  std::string bytes(must(lseek(file.get(), 0, SEEK_END)), '\0');
  expect_result(pread(file.get(), bytes.data(), bytes.size(), 0), std::ssize(bytes));
  return bytes;
}

// The command line of a program that finishes a conversation on descriptor `fd`. Without an
// environment that program has no preloaded library.
class Heir {
 public:
  Heir(int fd, Random& plan)
      : requests_(file_holding("")),
        replies_(file_holding("")),
        words_{"stele-socket-calls",
               "heir",
               step_label(),
               std::to_string(step_deadline_seconds()),
               std::to_string(plan.next()),
               std::to_string(fd),
               std::to_string(requests_.get()),
               std::to_string(replies_.get())},
        keeps_environment_(plan.one_in(2)) {
    for (std::string& word : words_) arguments_.push_back(word.data());
    arguments_.push_back(nullptr);
  }

  void take_over(Conversation& talk) const {
    const std::string_view unsent = talk.unsent(), unread = talk.unread();
    expect_result(write(requests_.get(), unsent.data(), unsent.size()), std::ssize(unsent));
    expect_result(write(replies_.get(), unread.data(), unread.size()), std::ssize(unread));
    talk.skip(unsent.size(), unread.size());
  }

  char* const* arguments() const { return arguments_.data(); }
  char* const* environment() const { return keeps_environment_ ? environ : &arguments_.back(); }

 private:
  Fd requests_, replies_;
  std::vector<std::string> words_;
  std::vector<char*> arguments_;
  bool keeps_environment_;
};

pid_t by_posix_spawn(const Heir& heir, int from, int to) {
  posix_spawn_file_actions_t actions;
  expect_result(posix_spawn_file_actions_init(&actions), 0);
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> owner(
      &actions, posix_spawn_file_actions_destroy);
  expect_result(posix_spawn_file_actions_adddup2(&actions, from, to), 0);
  pid_t pid;
  calling("posix_spawn");
  expect_result(
      posix_spawn(&pid, kThisProgram, &actions, nullptr, heir.arguments(), heir.environment()), 0);
  return pid;
}

// The child's dup2 and close run in the parent's memory, but must not touch its descriptors.
pid_t by_vfork(const Heir& heir, int from, int to) {
  calling("vfork");
  const pid_t pid = vfork();
  if (pid != 0) return pid;
  if (dup2(from, to) == to && close(from) == 0) {
    execve(kThisProgram, heir.arguments(), heir.environment());
  }
  _exit(127);
}

}  // namespace

// Both processes follow the same plan. Each makes the calls of its own turns, and skips the rest.
void taking_turns(Step& step) {
  Connection& connection = step.borrow();
  Conversation& talk = connection.talk;
  if (step.plan.one_in(2)) leave_unfinished(connection, step.plan);
  const Pipe to_child, to_parent;
  const auto play = [&](bool in_child) {
    for (int turn = 0; turn < 8; ++turn) {
      const bool own = (turn % 2 == 0) == in_child;
      if (own && turn > 0) await_baton(in_child ? to_child : to_parent);
      for (size_t round = step.plan.between(1, 6); round > 0; --round) {
        talk.queue_small(step.plan);
        const size_t sent = talk.unsent().size() - (step.plan.one_in(4) ? step.plan.below(10) : 0);
        own ? connection.send(sent) : talk.skip(sent, 0);
        const size_t taken = step.plan.one_in(3) ? step.plan.between(0, talk.owed()) : talk.owed();
        own ? connection.receive(taken) : talk.skip(0, taken);
      }
      if (own) pass_baton(in_child ? to_parent : to_child);
    }
  };
  const bool child_closes = step.plan.one_in(2);
  Child child([&] {
    play(true);
    if (child_closes) connection.socket = Fd();
  });
  play(false);
  child.expect_success();
  connection.settle();
  connection.round_trips(step.plan, 10);
}

// However a child lets go of a connection that it never used, the parent keeps it.
void idle_child(Step& step) {
  Connection& connection = step.borrow();
  leave_unfinished(connection, step.plan);
  enum Fate { kExits, kExitsThroughHandlers, kCloses, kClosesAll, kIsKilled };
  const Fate fate = step.plan.pick({kExits, kExitsThroughHandlers, kCloses, kClosesAll, kIsKilled});
  {
    Child child([&] {
      if (fate == kExitsThroughHandlers) exit(0);
      if (fate == kCloses) connection.socket = Fd();
      if (fate == kClosesAll) closefrom(3);
      if (fate == kIsKilled) pause();
    });
    connection.settle();
    connection.round_trips(step.plan, 10);
    if (fate != kIsKilled) child.expect_success();
  }
  connection.round_trips(step.plan, 10);
}

// A child is stopped at any point of its round trips. That harms neither it nor its parent.
void stopped_child(Step& step) {
  Connection& connection = step.borrow();
  const Pipe ready;
  Child child([&] {
    Connection& own = step.open();
    own.set_blocking(true);
    pass_baton(ready);
    // A stop may cut MSG_WAITALL short or end a wait with EINTR, so plain calls are used.
    for (int round = 0; round < 200; ++round) {
      own.talk.queue_small(step.plan);
      while (!own.talk.unsent().empty()) own.write_now();
      while (own.talk.owed() > 0) {
        char room[512];
        const ssize_t size = must(any_read(step.plan)(own.fd(), room));
        require(size > 0, "the stream ended early");
        own.talk.taken({room, static_cast<size_t>(size)});
      }
    }
  });
  await_baton(ready);
  for (int round = 0; round < 3; ++round) {
    pause_briefly(step.plan);
    child.stop();
    connection.round_trips(step.plan, 5);
    child.resume();
  }
  child.expect_success();
}

void spawned_heir(Step& step) {
  Connection& connection = step.borrow();
  const Fd placeholder = file_holding("");
  const Heir heir(placeholder.get(), step.plan);
  leave_unfinished(connection, step.plan);
  connection.talk.queue_small(step.plan, 5);
  heir.take_over(connection.talk);
  const auto start = step.plan.pick({by_posix_spawn, by_vfork});
  Child(start(heir, connection.fd(), placeholder.get())).expect_success();
  connection.round_trips(step.plan, 10);
  expect_result(write(placeholder.get(), "file", 4), 4);
  expect_result(lseek(placeholder.get(), 0, SEEK_END), 4);
}

// The process that made the connection, and alone holds it, replaces its program.
void exec_with_reply_due(Step& step) {
  Child([&] {
    Connection& connection = step.open();
    must(fcntl(connection.fd(), F_SETFD, 0));
    const Heir heir(connection.fd(), step.plan);
    connection.round_trips(step.plan, 3);
    leave_unfinished(connection, step.plan);
    connection.talk.queue_small(step.plan, 5);
    heir.take_over(connection.talk);
    calling("execve");
    must(execve(kThisProgram, heir.arguments(), heir.environment()));
  }).expect_success();
}

void run_heir(char** arguments) {
  begin_step(std::string(arguments[0]) + " after exec", atoi(arguments[1]));
  Connection connection(Fd(atoi(arguments[3])), "", std::stoull(arguments[2]));
  connection.talk.queue(contents(arguments[4]), contents(arguments[5]));
  connection.settle();
  connection.expect_quiet();
}

}  // namespace stele::socket_calls
