// The longest common subsequence of two strings.
//
// Neighbours in a row of the usual table differ by one or not at all, so a row is kept as bits and
// computed 64 cells at a time (Hyyrö, "Bit-parallel LCS-length computation revisited", 2004).
#pragma once

#include <string_view>
#include <vector>

namespace stele::server {

// Bytes that are consecutive in both strings, and where they start in each.
struct CommonRun {
  size_t in_a;
  size_t in_b;
  size_t length;
};

// Takes a byte of memory for each byte of the shorter string.
size_t common_subsequence_length(std::string_view a, std::string_view b);

// The last run comes first. Of several longest subsequences, it is the one that Redis picks. Takes
// a bit of memory for each pair of bytes.
std::vector<CommonRun> common_subsequence(std::string_view a, std::string_view b);

}  // namespace stele::server
