// Failures and the deadline. Either ends the process with a message that names the step and call.

#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "common/base/fd.h"

namespace stele::socket_calls {

// The caller's place. Clang 14 has no std::source_location.
struct Where {
  static Where current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file;
  int line;
};

// Names the step in messages, and gives it so many seconds. Uses SIGALRM.
void begin_step(const std::string& label, unsigned deadline_seconds);
const std::string& step_label();
unsigned step_deadline_seconds();

// Records the call that this thread is about to make. `name` must outlive the step.
void calling(const char* name);

[[noreturn]] void fail(std::string_view problem, Where where = Where::current());

inline void require(bool holds, std::string_view problem, Where where = Where::current()) {
  if (!holds) fail(problem, where);
}

// These take a call's result, and look at errno if it is negative.
ssize_t must(ssize_t result, Where where = Where::current());
Fd must_open(long result, Where where = Where::current());
void expect_result(ssize_t result, ssize_t wanted, Where where = Where::current());
void expect_errno(ssize_t result, int wanted, Where where = Where::current());

}  // namespace stele::socket_calls
