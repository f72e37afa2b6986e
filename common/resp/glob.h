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

}  // namespace stele::resp
