#include "common/connection/client_list.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace stele::connection {
namespace {

// Which of three clients a CLIENT LIST or KILL from the first one means, or its error.
std::string chosen_by(const std::vector<std::string_view>& words) {
  acl::Users users(acl::User::make_default(""));
  users.add(acl::User("app"));
  const ClientReport reports[] = {
      {{.id = 1, .user = users.default_user(), .address = "a:1", .local_address = "here:1"}},
      {{.id = 2, .user = users.default_user(), .address = "a:2", .local_address = "here:1"},
       {.patterns = 1}},
      {{.id = 3, .user = users.find("app"), .address = "b:1", .local_address = "here:2"}}};
  resp::Output output;
  const resp::Writer reply(output, resp::Protocol::kResp2);
  const auto filter = words[1] == "list" ? parse_client_list(words, reply)
                                         : parse_client_kill(words, 1, users, reply);
  std::string chosen = output.take_string();
  for (const ClientReport& report : reports) {
    if (filter && filter->matches(report)) chosen += std::to_string(report.identity.id);
  }
  return chosen;
}

TEST(ClientFilter, Lists) {
  EXPECT_EQ(chosen_by({"client", "list"}), "123");
  EXPECT_EQ(chosen_by({"client", "list", "ID", "3", "9", "1"}), "13");
  EXPECT_EQ(chosen_by({"client", "list", "type", "PubSub"}), "2");
  EXPECT_EQ(chosen_by({"client", "list", "type", "replica"}), "");
  EXPECT_EQ(chosen_by({"client", "list", "id"}), "-ERR syntax error\r\n");
}

TEST(ClientFilter, KillsWhatMeetsEveryCondition) {
  EXPECT_EQ(chosen_by({"client", "kill", "a:1"}), "1");
  EXPECT_EQ(chosen_by({"client", "kill", "addr", "a:1"}), "");
  EXPECT_EQ(chosen_by({"client", "kill", "user", "default"}), "2");
  EXPECT_EQ(chosen_by({"client", "kill", "user", "app"}), "3");
  EXPECT_EQ(chosen_by({"client", "kill", "laddr", "here:1", "skipme", "no"}), "12");
  EXPECT_EQ(chosen_by({"client", "kill", "laddr", "here:1", "type", "normal"}), "");
}

TEST(ClientLine, TextCannotAddAFieldOrALine) {
  const std::string text = "x flags=M\r\nid=9";
  const std::string line = describe({{.name = text,
                                      .library_name = text,
                                      .library_version = text,
                                      .address = text,
                                      .local_address = text}},
                                    0);
  const std::string plain = describe({}, 0);
  EXPECT_EQ(std::count(line.begin(), line.end(), ' '), std::count(plain.begin(), plain.end(), ' '));
  EXPECT_EQ(line.find_first_of("\r\n"), line.size() - 1);
}

TEST(ClientLine, GivesAgesInSeconds) {
  const ClientReport report{{.created_ns = 1'000'000'000, .active_ns = 7'500'000'000}};
  EXPECT_NE(describe(report, 10'000'000'000).find(" age=9 idle=2 "), std::string::npos);
}

}  // namespace
}  // namespace stele::connection
