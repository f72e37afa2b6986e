// What came of a run.
#pragma once

#include <map>

#include "tests/sim/checker/history.h"
#include "tests/sim/plan.h"

namespace stele::sim {

// What happened in a run, by name: evidence that the faults bit and the fast path was taken.
using Tally = std::map<std::string, uint64_t>;

struct Outcome {
  enum class Kind { kPassed, kWrongAnswer, kUndecided, kOtherFailure };

  Kind kind = Kind::kPassed;
  std::string explanation;
  std::vector<History> histories;
};

// Checks the histories, unless the run has ended in a `failure`.
Outcome judge(const Plan& plan, std::vector<History> histories, const std::string& failure,
              Tally& tally);

}  // namespace stele::sim
