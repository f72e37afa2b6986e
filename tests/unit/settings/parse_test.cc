#include "common/settings/parse.h"

#include <gtest/gtest.h>

#include <utility>

#include "tests/unit/settings/error_of.h"

namespace stele::settings {
namespace {

using TextPair = std::pair<std::string, std::string>;

TEST(ParseSize, TakesRedisUnitsInAnyCase) {
  const std::pair<std::string, uint64_t> cases[] = {
      {"0", 0},          {"7b", 7},         {"1k", 1000},          {"1KB", 1024},
      {"2m", 2'000'000}, {"2Mb", 2U << 20}, {"5G", 5'000'000'000}, {"5gB", 5ULL << 30}};
  for (const auto& [given, bytes] : cases) {
    EXPECT_EQ(parse_size(given), bytes) << given;
    EXPECT_EQ(parse_size(format_size(bytes)), bytes) << given;
  }
}

TEST(ParseSize, RefusesWhatItWouldHaveToGuess) {
  for (const char* given : {"", "gb", "-1", "1.5gb", "1,000", "1 gb", "1Gi", "0x10", "1e6",
                            "17179869184gb", "18446744073709551616"}) {
    EXPECT_THROW(parse_size(given), Error) << given;
  }
}

TEST(ParseServer, ReadsAddressesAndUrls) {
  const TextPair cases[] = {{"cache", "cache:6380"},
                            {"10.0.0.1:7000", "10.0.0.1:7000"},
                            {"[::1]:7000", "[::1]:7000"},
                            {"[fe80::1%eth0]", "[fe80::1%eth0]:6380"},
                            {"fd00::1:2", "[fd00::1:2]:6380"},
                            {"redis://cache", "cache:6379"},
                            {"REDIS://cache:7000/0", "cache:7000"},
                            {"redis://:pw@[::1]:7000/", "[::1]:7000"}};
  for (const auto& [given, address] : cases) EXPECT_EQ(parse_server(given).address.text(), address);
}

TEST(ParseServer, TheSchemeAsksForTls) {
  for (const char* given : {"rediss://h", "REDISS://:pw@h:1", "valkeys://[::1]"}) {
    EXPECT_TRUE(parse_server(given).address.tls) << given;
  }
  for (const char* given : {"redis://h", "rediss:1"}) EXPECT_FALSE(parse_server(given).address.tls);
}

TEST(ParseServer, ReadsThePassword) {
  const TextPair cases[] = {{"redis://:pw@h", "pw"},
                            {"redis://pw@h", "pw"},
                            {"redis://default:p%40%2fw@h", "p@/w"},
                            {"redis://:p@s:s/w#d@h", "p@s:s/w#d"},
                            {"redis://:@h", "none"},
                            {"redis://h", "none"}};
  for (const auto& [given, password] : cases) {
    EXPECT_EQ(parse_server(given).password.value_or("none"), password) << given;
  }
}

TEST(ParseServer, ReadsTheUser) {
  const TextPair cases[] = {{"redis://bob:pw@h", "bob"},
                            {"redis://a%3Ab:@h", "a:b"},
                            {"redis://:pw@h", "none"},
                            {"redis://pw@h", "none"}};
  for (const auto& [given, user] : cases) {
    EXPECT_EQ(parse_server(given).user.value_or("none"), user) << given;
  }
}

TEST(ParseServer, NamesTheFaultAndNeverThePassword) {
  const TextPair cases[] = {{"", "HOST:PORT"},
                            {"6380", "HOST:PORT"},
                            {"h:0", "port"},
                            {"h:65536", "port"},
                            {"::1:6380", "brackets"},
                            {"[::1]6380", ":PORT"},
                            {"hunter2@h:1", "HOST:PORT"},
                            {"redis://:hunter2", "HOST:PORT"},
                            {"http://:hunter2@h", "redis://"},
                            {"redis://:hunter2%4@h", "%25"},
                            {"redis://:hunter2@h/3", "database"},
                            {"redis://h?password=hunter2", "options"}};
  for (const TextPair& each : cases) {
    const std::string error = error_of([&] { parse_server(each.first); });
    EXPECT_NE(error.find(each.second), std::string::npos) << each.first << ": " << error;
    EXPECT_EQ(error.find("hunter2"), std::string::npos) << error;
  }
}

TEST(SplitList, KeepsCommasInPasswords) {
  const std::vector<std::string_view> items = {"a:1", "redis://:p,w@b", "c:3", "redis://:x@d"};
  EXPECT_EQ(split_list(" a:1,redis://:p,w@b, c:3,redis://:x@d,"), items);
}

}  // namespace
}  // namespace stele::settings
