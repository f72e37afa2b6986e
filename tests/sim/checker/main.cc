// stele-check-history < FILE: exits with 0 if the history is linearizable, 1 if it is not, and 2 if
// that cannot be told.
#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "tests/sim/checker/checker.h"

int main() {
  using stele::sim::Verdict;
  std::string text;
  std::array<char, 4096> piece{};
  while (const size_t bytes = std::fread(piece.data(), 1, piece.size(), stdin)) {
    text.append(piece.data(), bytes);
  }
  const auto history = stele::sim::parse_history(text);
  if (!history) {
    fmt::print("the history is malformed\n");
    return 2;
  }
  const Verdict verdict = stele::sim::check(*history);
  if (verdict.kind == Verdict::Kind::kLinearizable) {
    fmt::print("{} operations are linearizable\n", history->operations.size());
    return 0;
  }
  const bool violation = verdict.kind == Verdict::Kind::kViolation;
  fmt::print("{}: {}\n", violation ? "violation" : "undecided", verdict.explanation);
  return violation ? 1 : 2;
}
