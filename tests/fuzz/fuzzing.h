// What the fuzzers share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <vector>

namespace stele::fuzzing {

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "required: %s\n", what);
  std::abort();
}

inline bool lies_within(std::string_view part, std::string_view whole) {
  return part.empty() || (part.begin() >= whole.begin() && part.end() <= whole.end());
}

// How many bytes arrive at a time: one, and a number that depends on the input.
inline std::vector<size_t> small_piece_sizes(std::string_view input) {
  return {1, 2 + std::hash<std::string_view>()(input) % 30};
}

}  // namespace stele::fuzzing
