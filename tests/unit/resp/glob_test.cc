#include "common/resp/glob.h"

#include <gtest/gtest.h>

namespace stele::resp {
namespace {

TEST(Glob, MatchesAsRedisDoes) {
  const struct {
    const char* pattern;
    const char* text;
    bool matches;
  } cases[] = {
      {"h?llo", "hello", true}, {"h?llo", "hllo", false},
      {"h*llo", "hllo", true},  {"*ab*ab", "abxabab", true},
      {"*ab", "aba", false},    {"a**", "a", true},
      {"h[ae]y", "hay", true},  {"h[^a]y", "hay", false},
      {"[a-c]", "b", true},     {"[c-a]", "b", true},
      {"[a\\-c]", "b", false},  {"[\\]]", "]", true},
      {"\\*", "*", true},       {"\\*", "a", false},
      {"a\\", "a\\", true},     {"[ab", "b", true},
      {"[]a", "a", false},      {"[^]", "a", true},
      {"", "", true},           {"*", "", false},
      {"A", "a", false},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(glob_match(c.pattern, c.text), c.matches) << c.pattern << " on " << c.text;
  }
}

TEST(Glob, CanIgnoreCase) { EXPECT_TRUE(glob_match("MAX*[A-Z][Y]", "maxmemory", true)); }

// A matcher that tries every star's every length would never finish this.
TEST(Glob, ManyStarsAreNoTrouble) {
  std::string pattern;
  for (int i = 0; i < 1000; ++i) pattern += "a*";
  EXPECT_FALSE(glob_match(pattern + "b", std::string(5000, 'a')));
  EXPECT_TRUE(glob_match(pattern + "b", std::string(5000, 'a') + "b"));
}

}  // namespace
}  // namespace stele::resp
