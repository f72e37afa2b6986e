#include "common/resp/request_parser.h"

#include <gtest/gtest.h>

#include <string>

namespace stele::resp {
namespace {

using namespace std::string_literals;

// Feeds `input` in steps, from a buffer that moves each time, and prints what was parsed.
std::string parse_in_steps(const std::string& input, size_t step, RequestLimits limits) {
  RequestParser parser;
  std::string parsed;
  size_t begin = 0;
  for (size_t end = 0; end < input.size();) {
    end = std::min(end + step, input.size());
    while (true) {
      const std::string buffer = input.substr(begin, end - begin);
      const RequestParser::Status status = parser.parse(buffer, limits);
      if (status == RequestParser::Status::kIncomplete) break;
      if (status == RequestParser::Status::kError) return parsed + parser.error();
      for (const std::string_view arg : parser.args()) parsed.append("<").append(arg).append(">");
      parsed += ';';
      begin += parser.consumed();
    }
  }
  return parsed;
}

std::string parsed(const std::string& input, RequestLimits limits = {}) {
  std::string whole = parse_in_steps(input, input.size(), limits);
  EXPECT_EQ(parse_in_steps(input, input.size() < 1000 ? 1 : 999, limits), whole);
  return whole;
}

std::string protocol_error(const std::string& cause) { return "ERR Protocol error: " + cause; }

TEST(RequestParserTest, ArraysAreBinarySafe) {
  EXPECT_EQ(parsed("*2\r\n$3\r\nGET\r\n$4\r\n\0\r\n*\r\n*1\r\n$0\r\n\r\n"s), "<GET><\0\r\n*>;<>;"s);
}

TEST(RequestParserTest, EmptyRequestsHaveNoArguments) {
  EXPECT_EQ(parsed("*0\r\n*-5\r\n\r\n  \nPING\n"), ";;;;<PING>;");
}

TEST(RequestParserTest, InlineWordsFollowRedisCli) {
  EXPECT_EQ(parsed("set  k\t\"a b\\n\\x41\\q\" 'it\\'s \\n' x\"y z\" \"\"\r\n"),
            "<set><k><a b\nAq><it's \\n><xy z><>;");
  for (const char* line : {"get \"k\n", "get 'k\n", "get \"k\"x\n"}) {
    EXPECT_EQ(parsed(line), protocol_error("unbalanced quotes in request")) << line;
  }
}

TEST(RequestParserTest, MalformedLengthsGetRedisErrors) {
  for (const char* count : {"", "x", "01", "+1", "1 ", "2147483648", "99999999999999999999"}) {
    EXPECT_EQ(parsed("*"s + count + "\r\n"), protocol_error("invalid multibulk length")) << count;
  }
  for (const char* length : {"", "x", "-1", "03", "536870913"}) {
    EXPECT_EQ(parsed("*1\r\n$"s + length + "\r\n"), protocol_error("invalid bulk length"))
        << length;
  }
  EXPECT_EQ(parsed("PING\n*1\r\n:1\r\n"), "<PING>;" + protocol_error("expected '$', got ':'"));
}

TEST(RequestParserTest, EndlessLinesAreRefused) {
  const std::string endless(kMaxInlineBytes + 1, '1');
  EXPECT_EQ(parsed(endless), protocol_error("too big inline request"));
  EXPECT_EQ(parsed("*" + endless), protocol_error("too big mbulk count string"));
  EXPECT_EQ(parsed("*1\r\n$" + endless), protocol_error("too big bulk count string"));
}

TEST(RequestParserTest, AStrangerMaySendOnlyLittle) {
  const RequestLimits stranger{.authenticated = false};
  EXPECT_EQ(parsed("*11\r\n", stranger), protocol_error("unauthenticated multibulk length"));
  EXPECT_EQ(parsed("*1\r\n$16385\r\n", stranger), protocol_error("unauthenticated bulk length"));
  EXPECT_EQ(parsed("*10\r\n$16384\r\n", stranger), "");
}

}  // namespace
}  // namespace stele::resp
