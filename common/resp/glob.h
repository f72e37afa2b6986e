// The patterns of KEYS, SCAN, PSUBSCRIBE, CONFIG GET and ACL rules.
#pragma once

#include <string_view>

namespace stele::resp {

// Knows *, ?, [abc], [^abc], [a-z] and backslash escapes, and treats malformed patterns as Redis
// does. Takes time proportional to the product of the two lengths at worst, and no memory.
//
// As in Redis, empty text matches only the empty pattern: a caller that wants "*" to mean
// everything tests for it first.
bool glob_match(std::string_view pattern, std::string_view text, bool ignore_case = false);

// The star, or whatever stands for one byte, that a pattern which is not empty begins with.
std::string_view first_glob_item(std::string_view pattern);

}  // namespace stele::resp
