#include "server/types/subsequence.h"

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

namespace stele::server {
namespace {

constexpr size_t kStripColumns = 64;

// The table has a row for each byte of `a` and a column for each byte of `b`. This goes down one
// strip of columns after another, and calls `keep(uint64_t)` with the part of each row: a bit is
// set where a cell equals the one to its left. It returns the last cell.
template <typename Keep>
size_t fill_subsequence_table(std::string_view a, std::string_view b, Keep keep) {
  std::vector<uint8_t> carries(a.size());
  std::array<uint64_t, 256> columns_with{};
  size_t length = 0;
  for (size_t first = 0; first < b.size(); first += kStripColumns) {
    const std::string_view strip = b.substr(first, kStripColumns);
    for (size_t j = 0; j < strip.size(); ++j) {
      columns_with[static_cast<uint8_t>(strip[j])] |= uint64_t{1} << j;
    }
    uint64_t level = ~uint64_t{0};
    for (size_t i = 0; i < a.size(); ++i) {
      const uint64_t matches = level & columns_with[static_cast<uint8_t>(a[i])];
      uint64_t sum = 0;
      bool carry = __builtin_add_overflow(level, matches, &sum);
      carry |= __builtin_add_overflow(sum, carries[i], &sum);
      carries[i] = carry ? 1 : 0;
      level = sum | (level - matches);
      keep(level);
    }
    length += std::popcount(~level);
    for (const char byte : strip) columns_with[static_cast<uint8_t>(byte)] = 0;
  }
  return length;
}

}  // namespace

size_t common_subsequence_length(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return a.empty() ? 0 : fill_subsequence_table(a, b, [](uint64_t) {});
}

std::vector<CommonRun> common_subsequence(std::string_view a, std::string_view b) {
  if (a.empty() || b.empty()) return {};
  std::vector<uint64_t> table;
  table.reserve((b.size() + kStripColumns - 1) / kStripColumns * a.size());
  fill_subsequence_table(a, b, [&](uint64_t level) { table.push_back(level); });
  const auto equals_left = [&](size_t row, size_t column) {
    return (table[column / kStripColumns * a.size() + row] >> column % kStripColumns & 1) != 0;
  };

  std::vector<CommonRun> runs;
  for (size_t i = a.size(), j = b.size(); i > 0 && j > 0;) {
    size_t length = 0;
    for (; i > 0 && j > 0 && a[i - 1] == b[j - 1]; --i, --j) ++length;
    if (length > 0) {
      runs.push_back({i, j, length});
    } else if (equals_left(i - 1, j - 1)) {
      --j;
    } else {
      --i;
    }
  }
  return runs;
}

}  // namespace stele::server
