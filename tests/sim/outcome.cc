#include "tests/sim/outcome.h"

#include <algorithm>

#include "tests/sim/checker/checker.h"

namespace stele::sim {

Outcome judge(const Plan& plan, std::vector<History> histories, const std::string& failure,
              Tally& tally) {
  Outcome outcome{.histories = std::move(histories)};
  if (!failure.empty()) {
    outcome.kind = Outcome::Kind::kOtherFailure;
    outcome.explanation = failure;
    return outcome;
  }
  for (const History& history : outcome.histories) {
    tally["commands of unknown fate"] +=
        std::count_if(history.operations.begin(), history.operations.end(),
                      [](const Operation& operation) { return operation.end_ns == kNever; });
    // Where a failure is expected, another seed is cheaper than a long proof.
    const Verdict verdict = plan.broken() ? check(history, 10'000) : check(history);
    if (verdict.kind == Verdict::Kind::kLinearizable) continue;
    outcome.kind = verdict.kind == Verdict::Kind::kViolation ? Outcome::Kind::kWrongAnswer
                                                             : Outcome::Kind::kUndecided;
    outcome.explanation = verdict.explanation;
    break;
  }
  return outcome;
}

}  // namespace stele::sim
