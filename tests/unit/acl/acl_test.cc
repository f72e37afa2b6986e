#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "common/acl/authorize.h"
#include "common/acl/file.h"
#include "common/acl/notice.h"
#include "common/acl/password.h"
#include "common/commands/table.h"
#include "common/resp/glob.h"

namespace stele::acl {
namespace {

using Words = std::vector<std::string_view>;

User user_with(const Words& rules) {
  User user("app");
  EXPECT_FALSE(user.apply(rules, NewChannels::kNone));
  return user;
}

// What is refused, or "ok".
std::string_view verdict(const User& user, const Words& request) {
  const commands::Command& command = *commands::resolve(request).command;
  const Denial denial = authorize(user, command, request);
  return denial ? denial.object(command, request) : "ok";
}

TEST(Authorize, OneSelectorMustAllowAllOfARequest) {
  const User user = user_with({"+@all", "%R~a*", "(+@all", "%W~b*)"});
  EXPECT_EQ(verdict(user, {"get", "a"}), "ok");
  EXPECT_EQ(verdict(user, {"set", "b", "v"}), "ok");
  EXPECT_EQ(verdict(user, {"set", "b", "v", "GET"}), "b");
  EXPECT_EQ(verdict(user, {"copy", "a", "b"}), "b");
  EXPECT_EQ(verdict(user, {"strlen", "b"}), "ok");
}

TEST(Authorize, ChecksTheKeysThatAreReallyWritten) {
  const User user = user_with({"+@all", "~a"});
  EXPECT_EQ(verdict(user, {"pfmerge", "b"}), "b");
  EXPECT_EQ(verdict(user, {"georadius", "a", "0", "0", "1", "m", "store", "a", "store", "b"}), "b");
  EXPECT_EQ(verdict(user, {"xreadgroup", "group", "streams", "a", "streams", "b", ">"}), "b");
}

TEST(Authorize, EveryLimitMustAgree) {
  User user = user_with({"+@all", "~*", "&*"});
  EXPECT_TRUE(may_read_every_key(user));
  user.limits = {user_with({"+@all", "~a*", "&c"}).rights, user_with({"+get", "~*z", "&*"}).rights};
  EXPECT_EQ(verdict(user, {"get", "az"}), "ok");
  EXPECT_EQ(verdict(user, {"get", "a"}), "a");
  EXPECT_EQ(verdict(user, {"get", "z"}), "z");
  EXPECT_EQ(verdict(user, {"del", "az"}), "del");
  EXPECT_FALSE(may_read_every_key(user));
  EXPECT_TRUE(may_hear(user, "c", false));
  EXPECT_FALSE(may_hear(user, "d", false));
}

TEST(Authorize, TakesRequestsThatAreTooShort) {
  const User user = user_with({"+@all"});
  for (const commands::Command& command : commands::all_commands()) {
    for (Words request = {command.name}; request.size() < 4; request.emplace_back("1")) {
      EXPECT_LT(authorize(user, command, request).position, request.size()) << command.name;
    }
  }
}

TEST(KeyPattern, AgreesWithThePlainMatcher) {
  std::mt19937 random(1);
  const auto draw = [&](std::string_view letters) {
    std::string text(random() % 8, ' ');
    for (char& c : text) c = letters[random() % letters.size()];
    return text;
  };
  int matches = 0;
  for (int i = 0; i < 5000; ++i) {
    const std::string glob = draw(i % 2 == 0 ? "ab**?" : "aab**?[[]]^-\\\xff");
    const KeyPattern pattern(glob, kMayRead);
    for (int j = 0; j < 10; ++j) {
      const std::string key = draw(j % 2 == 0 ? "ab" : "aab*]\\\xff");
      ASSERT_EQ(pattern.matches(key), resp::glob_match(glob, key)) << glob << " " << key;
      matches += pattern.matches(key) ? 1 : 0;
    }
  }
  EXPECT_GT(matches, 5000);
}

TEST(Password, IsKeptAsItsSha256) {
  const std::string hash = hash_password("abc");
  EXPECT_EQ(hash, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_TRUE(user_with({"on", ">x", ">abc"}).accepts_hash(hash));
  EXPECT_FALSE(user_with({"off", ">abc"}).accepts_hash(hash));
  EXPECT_FALSE(user_with({"on", ">abc"}).accepts_hash(hash.substr(1)));
}

User random_user(std::mt19937& random) {
  std::vector<std::string> rules = {"on", ">pw"};
  for (int i = 0; i < 6; ++i) {
    const std::string sign = random() % 2 == 0 ? "+" : "-";
    rules.push_back(sign + "@" + std::string(categories()[random() % categories().size()].name));
    rules.push_back(sign + std::string(catalog()[random() % catalog().size()].name));
  }
  if (random() % 2 == 0) rules.insert(rules.begin(), "+@all");
  rules.insert(rules.end(), {"%R~*", "%W~*", "~a", "&b", "(+select|1 %W~c)"});
  return user_with({rules.begin(), rules.end()});
}

TEST(Descriptions, GiveBackTheSameRights) {
  std::mt19937 random(2);
  Users users(User::make_default(""));
  const std::string names[] = {"app", "gone"};
  for (int i = 0; i < 100; ++i) {
    const User user = random_user(random);
    users.update(user);
    const ParsedUsers parsed = parse_users(format_users(users), "f", NewChannels::kAll);
    ASSERT_EQ(parsed.errors, "");
    EXPECT_TRUE(parsed.users.at(0).rights == user.rights) << user.describe();

    const std::string bytes = format_notice("proxy", true, format_changes(users, names));
    EXPECT_EQ(bytes.find(user.password_hashes[0]), std::string::npos);
    const Notice notice = parse_notice(bytes).value_or(Notice{});
    EXPECT_TRUE(notice.users.at(0).rights == user.rights) << user.describe();
    EXPECT_EQ(notice.removed, std::vector<std::string>{"gone"});
    EXPECT_FALSE(parse_notice(bytes.substr(0, random() % bytes.size())));
  }
}

TEST(Notice, MayNameCommandsOfALaterRelease) {
  Users users(User::make_default(""));
  users.add(user_with({"+get", "+set"}));
  std::string bytes =
      format_notice("", true, format_changes(users, std::vector<std::string>{"app"}));
  bytes.replace(bytes.find("+set"), 4, "+new");
  EXPECT_TRUE(parse_notice(bytes).value_or(Notice{}).users.at(0).rights ==
              user_with({"+get"}).rights);
}

}  // namespace
}  // namespace stele::acl
