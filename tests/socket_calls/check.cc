#include "tests/socket_calls/check.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <initializer_list>

namespace stele::socket_calls {
namespace {

std::string current_label = "start";
unsigned current_deadline = 0;
thread_local const char* own_call = "none";
// The deadline's signal may reach a thread other than the one that is stuck.
std::atomic<const char*> latest_call = "none";

// Uses a raw call, as the library under test may be what is broken.
[[noreturn]] void die(std::initializer_list<std::string_view> parts) {
  for (std::string_view part : parts) syscall(SYS_write, STDERR_FILENO, part.data(), part.size());
  _exit(1);
}

void on_deadline(int) {
  die({current_label, ": the deadline passed in or after ", own_call,
       "; the latest call of any thread was ", latest_call.load(), "\n"});
}

std::string describe(ssize_t result, int error) {
  return result < 0 ? std::string("error \"") + strerror(error) + '"' : std::to_string(result);
}

}  // namespace

void begin_step(const std::string& label, unsigned deadline_seconds) {
  current_label = label;
  current_deadline = deadline_seconds;
  signal(SIGALRM, on_deadline);
  alarm(deadline_seconds);
}

const std::string& step_label() { return current_label; }

unsigned step_deadline_seconds() { return current_deadline; }

void calling(const char* name) {
  own_call = name;
  latest_call.store(name, std::memory_order_relaxed);
}

void fail(std::string_view problem, Where where) {
  die({current_label, ", call ", own_call, ": ", problem, " (", basename(where.file), ":",
       std::to_string(where.line), ")\n"});
}

ssize_t must(ssize_t result, Where where) {
  if (result < 0) fail("got " + describe(result, errno), where);
  return result;
}

Fd must_open(long result, Where where) { return Fd(static_cast<int>(must(result, where))); }

void expect_result(ssize_t result, ssize_t wanted, Where where) {
  const int error = errno;
  if (result == wanted) return;
  fail("got " + describe(result, error) + " instead of " + std::to_string(wanted), where);
}

void expect_errno(ssize_t result, int wanted, Where where) {
  const int error = errno;
  if (result < 0 && error == wanted) return;
  fail("got " + describe(result, error) + " instead of " + describe(-1, wanted), where);
}

}  // namespace stele::socket_calls
