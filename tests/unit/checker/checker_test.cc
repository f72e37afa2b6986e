#include "tests/sim/checker/checker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

namespace stele::sim {
namespace {

bool allowed(std::string_view text) {
  const Verdict verdict = check(parse_history(text).value());
  EXPECT_NE(verdict.kind, Verdict::Kind::kUndecided) << verdict.explanation;
  return verdict.kind == Verdict::Kind::kLinearizable;
}

TEST(Checker, AReadMayMissOnlyAWriteThatItOverlaps) {
  EXPECT_TRUE(allowed("1 0 1 write:0:1:0\n1 2 5 write:0:2:0\n2 4 6 read:0:1:0"));
  EXPECT_FALSE(allowed("1 0 1 write:0:1:0\n1 2 3 write:0:2:0\n2 4 6 read:0:1:0"));
  EXPECT_FALSE(allowed("1 0 1 read:0:1:0\n2 2 3 write:0:1:0"));
  EXPECT_FALSE(allowed("1 0 1 read:0:7:0"));
}

TEST(Checker, APipelineKeepsItsOrder) {
  EXPECT_TRUE(allowed("1 0 9 read:0:1:0\n2 0 9 write:0:1:0"));
  EXPECT_FALSE(allowed("1 0 9 read:0:1:0\n1 0 9 write:0:1:0"));
  // The data is written before the flag, and read after it.
  EXPECT_FALSE(allowed("1 0 9 write:0:1:0\n1 0 9 write:1:2:0\n2 0 9 read:1:2:0\n2 0 9 read:0:0:0"));
}

TEST(Checker, AnOperationIsAtomic) {
  EXPECT_TRUE(allowed("1 0 9 write:0:1:0 write:1:2:0\n2 0 9 read:0:0:0\n2 0 9 read:1:2:0"));
  EXPECT_FALSE(allowed("1 0 9 write:0:1:0 write:1:2:0\n2 0 9 read:0:0:0 read:1:2:0"));
}

TEST(Checker, AnUnansweredCommandRunsOnceAtMost) {
  EXPECT_TRUE(allowed("1 0 ? write:0:1:0\n2 5 6 read:0:0:0\n2 7 8 read:0:1:0"));
  EXPECT_FALSE(allowed("1 0 ? write:0:1:0\n2 5 6 read:0:1:0\n2 7 8 read:0:0:0"));
  const std::string lost_once = "1 0 ? erase:0:0:0\n2 1 2 write:0:1:0\n2 3 4 read:0:0:0\n";
  EXPECT_TRUE(allowed(lost_once));
  EXPECT_FALSE(allowed(lost_once + "2 5 6 write:0:2:0\n2 7 8 read:0:0:0"));
}

TEST(Checker, AnUnansweredRenameMayHaveSavedAValueFromBeingOverwritten) {
  const std::string renames = "1 2 ? present:0:0:0 erase:1:0:0 swap:0:1:0\n";
  const std::string rest = "2 0 1 write:0:1:0\n2 3 4 write:0:2:0\n2 5 6 read:1:1:0\n";
  EXPECT_TRUE(allowed(renames + rest));
  EXPECT_FALSE(allowed(rest));
}

TEST(Checker, AKeyExpiresNeitherEarlyNorLate) {
  const auto sees = [](int64_t at_ms, int value) {
    const std::string at = std::to_string(at_ms * 1'000'000);
    return allowed("1 0 1 write:0:1:100\n2 " + at + " " + at + " read:0:" + std::to_string(value) +
                   ":0");
  };
  EXPECT_TRUE(sees(90, 1) && sees(100, 1) && sees(100, 0) && sees(110, 0));
  EXPECT_FALSE(sees(90, 0) || sees(110, 1));
}

TEST(Checker, AFarDeadlineLastsUntilTheNextWrite) {
  const std::string set = "1 0 1 write:0:1:0\n1 2 3 expire:0:7:0 expire:0:8:0\n";
  EXPECT_TRUE(allowed(set + "2 2 3 deadline:0:0:0\n2 4 5 deadline:0:8:0"));
  EXPECT_FALSE(allowed(set + "2 2 3 deadline:0:7:0"));
  EXPECT_FALSE(allowed(set + "2 4 5 deadline:0:0:0"));
  EXPECT_TRUE(allowed(set + "1 4 5 edit:0:2:0\n2 6 7 deadline:0:8:0"));
  EXPECT_FALSE(allowed(set + "1 4 5 write:0:2:0\n2 6 7 deadline:0:8:0"));
}

// The wrong order, which is tried first, leaves the deadline on the other key.
TEST(Checker, ADeadEndDoesNotRuleOutAStateThatOnlyResemblesIt) {
  EXPECT_TRUE(
      allowed("1 0 1 write:0:1:0\n"
              "2 2 5 write:0:2:0 write:1:3:0 expire:1:7:0\n"
              "3 2 6 expire:0:8:0 write:1:4:0\n"
              "1 7 8 deadline:0:0:0"));
}

TEST(Checker, AnEvictedKeyStaysAway) {
  const std::string vanishes = "1 0 1 write:0:1:0\n1 2 3 read:0:0:0\n";
  EXPECT_FALSE(allowed(vanishes));
  EXPECT_TRUE(allowed("evicting\n" + vanishes));
  EXPECT_FALSE(allowed("evicting\n" + vanishes + "2 4 5 read:0:1:0"));
}

TEST(Checker, RefusesMalformedText) {
  for (const char* text : {"1 5 4", "1 0", "1 0 1 read:16:0:0", "1 0 1 jump:0:0:0", "x"}) {
    EXPECT_FALSE(parse_history(text)) << text;
  }
}

bool runs_in_order(const History& history, const std::vector<size_t>& order) {
  std::array<uint32_t, 2> values{};
  for (size_t at = 0; at < order.size(); ++at) {
    const Operation& operation = history.operations[order[at]];
    for (size_t before = 0; before < at; ++before) {
      const Operation& earlier = history.operations[order[before]];
      if (operation.end_ns < earlier.start_ns) return false;
      if (operation.connection == earlier.connection && order[at] < order[before]) return false;
    }
    for (const Step& step : operation.steps) {
      uint32_t& value = values[step.key];
      if (step.kind == Step::Kind::kRead && value != step.value) return false;
      if (step.kind == Step::Kind::kPresent && value == kMissing) return false;
      if (step.kind == Step::Kind::kWrite || step.kind == Step::Kind::kErase) value = step.value;
      if (step.kind == Step::Kind::kSwap) std::swap(value, values[step.value]);
    }
  }
  return true;
}

// An unanswered operation has no check to fail, so putting it last is as good as leaving it out.
bool some_order_runs(const History& history) {
  std::vector<size_t> order(history.operations.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    if (runs_in_order(history, order)) return true;
  } while (std::next_permutation(order.begin(), order.end()));
  return false;
}

History random_history(std::mt19937& random) {
  const auto below = [&](uint32_t bound) { return static_cast<uint32_t>(random() % bound); };
  History history;
  uint32_t written = 0;
  for (int64_t start = 0; start < 6; ++start) {
    const bool answered = below(5) != 0;
    Operation operation{answered ? below(3) : static_cast<uint64_t>(3 + start), start,
                        answered ? start + below(5) : kNever};
    for (uint32_t left = answered ? 1 + below(3) / 2 : 1; left > 0; --left) {
      const uint32_t key = below(2);
      const std::array<Step, 7> steps = {{{Step::Kind::kWrite, key, written + 1},
                                          {Step::Kind::kWrite, key, written + 1},
                                          {Step::Kind::kErase, key},
                                          {Step::Kind::kSwap, 0, 1},
                                          {Step::Kind::kPresent, key},
                                          {Step::Kind::kRead, key, below(written + 2)},
                                          {Step::Kind::kRead, key, written}}};
      operation.steps.push_back(steps[below(answered ? 7 : 4)]);
      if (operation.steps.back().kind == Step::Kind::kWrite) ++written;
    }
    history.operations.push_back(operation);
  }
  return history;
}

TEST(Checker, AgreesWithTryingEveryOrder) {
  std::mt19937 random(1);
  constexpr int kHistories = 3000;
  int linearizable = 0;
  for (int i = 0; i < kHistories; ++i) {
    const History history = random_history(random);
    const bool expected = some_order_runs(history);
    ASSERT_EQ(allowed(to_text(history)), expected) << to_text(history);
    linearizable += expected ? 1 : 0;
  }
  EXPECT_GT(std::min(linearizable, kHistories - linearizable), kHistories / 5);
}

}  // namespace
}  // namespace stele::sim
