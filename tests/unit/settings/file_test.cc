#include "common/settings/file.h"

#include <gtest/gtest.h>

#include <utility>

#include "tests/unit/settings/error_of.h"

namespace stele::settings {
namespace {

std::string outline(std::string_view text) {
  std::string shown;
  for (const Directive& directive : parse_directives(text, "f")) {
    shown += directive.origin + " " + directive.name;
    for (const std::string& word : directive.words) shown += "<" + word + ">";
    shown += ";";
  }
  return shown;
}

TEST(ParseDirectives, SpellingMakesNoDifference) {
  for (const char* text : {
           "port 1\n\nbind a b\n",
           "port 1\r\n# it's a comment\r\nbind a b",
           "port 1\r\rbind a b\r",
           "\xEF\xBB\xBFPORT\t1\n \t\n  Bind \"a\"\t'b'  \n",
           "port 1 # don't\n\nbind a b #c\n",
       }) {
    EXPECT_EQ(outline(text), "f:1 port<1>;f:3 bind<a><b>;") << text;
  }
}

TEST(ParseDirectives, QuotesAreRedisQuotes) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("")", ""},
      {R"("a #b")", "a #b"},
      {R"("\x41\t\"\\\xZ")", "A\t\"\\xZ"},
      {R"('it\'s \n')", "it's \\n"},
      {R"(a\n#b)", "a\\n#b"},
      {"#first", "#first"},
  };
  for (const auto& [written, word] : cases)
    EXPECT_EQ(outline("p " + written), "f:1 p<" + word + ">;");
}

TEST(ParseDirectives, AFaultGivesTheLineButNotItsText) {
  for (const std::string line :
       {"p \"hunter2", "p 'hunter2'x", "hunter2", "p=hunter2 x", "p: hunter2"}) {
    const std::string error = error_of([&] { parse_directives("a 1\r\n" + line, "f"); });
    EXPECT_TRUE(error.starts_with("f:2: ")) << error;
    EXPECT_EQ(error.find("hunter2"), std::string::npos) << error;
  }
}

}  // namespace
}  // namespace stele::settings
