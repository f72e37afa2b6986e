// Decides whether a history could have come from one Redis: whether its operations can be put in
// one order that keeps to real time and to each connection's order, and in which every read is
// right. All keys are checked together, so an operation with several steps must be atomic.
//
// Where the history cannot tell, the checker gives the benefit of the doubt. A key may expire at
// any time that its command's start and end allow, give or take a sixteenth of its time to live,
// the skew and the rounding to milliseconds. An unanswered command whose values nobody read is held
// to no order, and may have changed only some of its keys.
#pragma once

#include <string>

#include "tests/sim/checker/history.h"

namespace stele::sim {

struct Verdict {
  enum class Kind { kLinearizable, kViolation, kUndecided };

  Kind kind = Kind::kLinearizable;
  std::string explanation;
};

// It is undecided after turning back about `max_effort` times, which bounds its time and memory.
Verdict check(const History& history, size_t max_effort = 5'000'000);

}  // namespace stele::sim
