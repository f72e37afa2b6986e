// Questions that the checker asks of steps and operations.
#pragma once

#include <algorithm>

#include "tests/sim/checker/history.h"

namespace stele::sim {

inline bool stores(const Step& step) {
  return step.kind == Step::Kind::kWrite || step.kind == Step::Kind::kEdit;
}
inline bool reads_a_value(const Step& step) {
  return step.kind == Step::Kind::kRead && step.value != kMissing;
}
inline bool only_looks(const Operation& operation) {
  return std::all_of(operation.steps.begin(), operation.steps.end(),
                     [](const Step& step) { return step.kind <= Step::Kind::kPresent; });
}

inline bool has_swap(const Operation& operation) {
  return std::any_of(operation.steps.begin(), operation.steps.end(),
                     [](const Step& step) { return step.kind == Step::Kind::kSwap; });
}
inline uint32_t keys_of(const Step& step) {
  return 1U << step.key | (step.kind == Step::Kind::kSwap ? 1U << step.value : 0);
}
// Of two that left no trace: whether either will do wherever the other does.
inline bool interchangeable(const Operation& a, const Operation& b) {
  return std::equal(a.steps.begin(), a.steps.end(), b.steps.begin(), b.steps.end(),
                    [](const Step& x, const Step& y) {
                      return x.kind == y.kind && keys_of(x) == keys_of(y) && x.key == y.key &&
                             x.ttl_ms == 0 && y.ttl_ms == 0 &&
                             (x.kind != Step::Kind::kExpire || x.value == y.value);
                    });
}

}  // namespace stele::sim
