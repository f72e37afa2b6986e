// Sorts just enough of a sequence to put the right items in one range of it.
//
// This is the quicksort of Bentley and McIlroy ("Engineering a Sort Function", 1993), leaving out
// the parts that lie outside the range. Redis uses it too, and it is not stable: the choice of
// pivots and the order of swaps decide how ties come out, so they must stay as they are.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "common/base/ranks.h"

namespace stele::server {

// `compare(a, b)` is a three-way comparison.
template <typename T, typename Compare>
class RangeSorter {
 public:
  RangeSorter(std::span<T> wanted, Compare compare) : wanted_(wanted), compare_(compare) {}

  void sort(std::span<T> part, size_t depth_left) const {
    if (part.data() >= wanted_.data() + wanted_.size()) return;
    if (part.data() + part.size() <= wanted_.data()) return;
    if (part.size() < kFewestPartitioned) return sort_by_insertion(part);
    if (depth_left == 0) {
      // Only input that was made to defeat the pivots gets here, and would take quadratic time.
      return std::sort(part.begin(), part.end(),
                       [this](const T& a, const T& b) { return compare_(a, b) < 0; });
    }
    std::swap(part[0], pivot_of(part));
    const auto [lower, higher] = partition(part);
    sort(part.first(lower), depth_left - 1);
    sort(part.last(higher), depth_left - 1);
  }

 private:
  static constexpr size_t kFewestPartitioned = 7;
  static constexpr size_t kMostWithThreeSamples = 40;

  void sort_by_insertion(std::span<T> part) const {
    for (size_t next = 1; next < part.size(); ++next) {
      for (size_t i = next; i > 0 && compare_(part[i - 1], part[i]) > 0; --i) {
        std::swap(part[i - 1], part[i]);
      }
    }
  }

  T& median(T& a, T& b, T& c) const {
    if (compare_(a, b) < 0) {
      if (compare_(b, c) < 0) return b;
      return compare_(a, c) < 0 ? c : a;
    }
    if (compare_(b, c) > 0) return b;
    return compare_(a, c) < 0 ? a : c;
  }

  T& pivot_of(std::span<T> part) const {
    const size_t middle = part.size() / 2;
    if (part.size() == kFewestPartitioned) return part[middle];
    if (part.size() <= kMostWithThreeSamples) return median(part[0], part[middle], part.back());
    const size_t gap = part.size() / 8;
    const auto around = [&](size_t i) -> T& {
      return median(part[i - gap], part[i], part[i + gap]);
    };
    return median(around(gap), around(middle), around(part.size() - 1 - gap));
  }

  // Arranges the items as lower than the first, equal to it, and higher. Returns how many are lower
  // and how many higher. The equal ones are gathered at both ends, and then brought to the middle.
  std::pair<size_t, size_t> partition(std::span<T> part) const {
    size_t lower_begin = 1;
    size_t unseen_begin = 1;
    size_t unseen_end = part.size();
    size_t higher_end = part.size();
    while (true) {
      for (; unseen_begin < unseen_end; ++unseen_begin) {
        const auto order = compare_(part[unseen_begin], part[0]);
        if (order > 0) break;
        if (order == 0) std::swap(part[lower_begin++], part[unseen_begin]);
      }
      for (; unseen_begin < unseen_end; --unseen_end) {
        const auto order = compare_(part[unseen_end - 1], part[0]);
        if (order < 0) break;
        if (order == 0) std::swap(part[--higher_end], part[unseen_end - 1]);
      }
      if (unseen_begin == unseen_end) break;
      std::swap(part[unseen_begin++], part[--unseen_end]);
    }
    const size_t lower = unseen_begin - lower_begin;
    const size_t higher = higher_end - unseen_end;
    swap_ends(part.first(unseen_begin), std::min(lower, lower_begin));
    swap_ends(part.subspan(unseen_end), std::min(higher, part.size() - higher_end));
    return {lower, higher};
  }

  static void swap_ends(std::span<T> part, size_t count) {
    std::swap_ranges(part.begin(), part.begin() + count, part.end() - count);
  }

  std::span<T> wanted_;
  Compare compare_;
};

// Takes O(n + k log k) time on average for a range of k, and O(n log n) at worst.
template <typename T, typename Compare>
void sort_range(std::span<T> items, Ranks wanted, Compare compare) {
  if (wanted.count == 0) return;
  RangeSorter<T, Compare>(items.subspan(wanted.first, wanted.count), compare)
      .sort(items, 4 * static_cast<size_t>(std::bit_width(items.size())));
}

}  // namespace stele::server
