// A run of positions in a sequence, and Redis's ways of naming one.
#pragma once

#include <algorithm>
#include <cstdint>

namespace stele {

struct Ranks {
  size_t first = 0;
  size_t count = 0;

  // From `start` to `stop` inclusive, where negative numbers count from the end.
  static Ranks of_elements(int64_t start, int64_t stop, size_t size) {
    const auto length = static_cast<int64_t>(size);
    if (start < 0) start = std::max<int64_t>(start + length, 0);
    stop = stop < 0 ? stop + length : std::min(stop, length - 1);
    if (start > stop) return {};
    return {static_cast<size_t>(start), static_cast<size_t>(stop - start + 1)};
  }

  // The same for a string, except that a `stop` before the beginning means the first position.
  static Ranks of_string(int64_t start, int64_t stop, size_t size) {
    return of_elements(start, stop < -static_cast<int64_t>(size) ? 0 : stop, size);
  }

  // GETRANGE alone first compares two negative numbers as they are.
  static Ranks of_getrange(int64_t start, int64_t stop, size_t size) {
    return start < 0 && start > stop ? Ranks{} : of_string(start, stop, size);
  }

  size_t end() const { return first + count; }
};

}  // namespace stele
