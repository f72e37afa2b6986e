#include "server/types/partial_sort.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <compare>
#include <numeric>
#include <random>
#include <vector>

namespace stele::server {
namespace {

TEST(PartialSort, AShortRangeTakesLinearTime) {
  std::vector<int> items(20'000);
  std::iota(items.begin(), items.end(), 0);
  std::shuffle(items.begin(), items.end(), std::mt19937(1));
  size_t comparisons = 0;
  sort_range(std::span(items), {5000, 10}, [&](int a, int b) {
    ++comparisons;
    return a <=> b;
  });
  for (int i = 5000; i < 5010; ++i) EXPECT_EQ(items[i], i);
  EXPECT_LT(comparisons, 5 * items.size());
}

// McIlroy's adversary gives an item its value only when it must, so that every pivot is a low one.
TEST(PartialSort, NoInputTakesQuadraticTime) {
  constexpr size_t kSize = 20'000;
  constexpr size_t kUndecided = kSize;
  std::vector<size_t> items(kSize);
  std::iota(items.begin(), items.end(), 0);
  std::vector<size_t> values(kSize, kUndecided);
  size_t decided = 0;
  size_t likely_pivot = 0;
  size_t comparisons = 0;
  sort_range(std::span(items), {0, kSize}, [&](size_t a, size_t b) {
    ++comparisons;
    if (values[a] == kUndecided && values[b] == kUndecided) {
      values[a == likely_pivot ? a : b] = decided++;
    }
    if (values[a] == kUndecided) likely_pivot = a;
    if (values[b] == kUndecided) likely_pivot = b;
    return values[a] <=> values[b];
  });
  EXPECT_TRUE(std::is_sorted(items.begin(), items.end(),
                             [&](size_t a, size_t b) { return values[a] < values[b]; }));
  EXPECT_LT(comparisons, 150 * kSize);
}

}  // namespace
}  // namespace stele::server
