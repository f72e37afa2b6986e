#include "common/commands/table.h"

#include <gtest/gtest.h>

namespace stele::commands {
namespace {

using CommandWords = std::vector<std::string_view>;
using KeyPositions = std::optional<std::vector<size_t>>;

std::string error_for_request(const CommandWords& words) {
  return resolve(words).runnable ? "" : resolution_error(words);
}

KeyPositions keys_of_request(const CommandWords& words) {
  std::vector<size_t> positions = {99};
  if (!find_keys(*resolve(words).command, words, positions)) return std::nullopt;
  return positions;
}

TEST(Commands, ALikelyCommandChangesNoResolution) {
  for (const Command& likely : all_commands()) {
    const std::vector<std::string_view> args = {likely.name, "help", "x"};
    for (size_t count = 1; count <= args.size(); ++count) {
      const resp::Args request = resp::Args(args).first(count);
      EXPECT_EQ(resolve(request, &likely).command, resolve(request).command) << likely.name;
      EXPECT_EQ(resolve(request, &likely).runnable, resolve(request).runnable) << likely.name;
    }
  }
}

TEST(Commands, EachIsFoundInAnyLetterCase) {
  for (const Command& command : all_commands()) {
    std::string upper(command.name);
    for (char& c : upper) c = static_cast<char>(std::toupper(c));
    EXPECT_EQ(find_command(command.name), &command) << command.name;
    EXPECT_EQ(find_command(upper), &command) << upper;
    EXPECT_EQ(&all_commands()[command.id], &command);
    for (const Command* subcommand : command.subcommands) {
      EXPECT_TRUE(subcommand->name.starts_with(std::string(command.name) + "|"));
    }
  }
}

TEST(Commands, NearMissesAreUnknown) {
  for (const char* name : {"", "g", "ge", "gett", "g\x05t", "client|", "|list", "get|x", "stele"}) {
    EXPECT_EQ(find_command(name), nullptr) << name;
  }
  EXPECT_EQ(resolve(CommandWords{"client|list"}).command, nullptr);
}

TEST(Commands, ArityIsThatOfTheSubcommand) {
  EXPECT_EQ(error_for_request({"GET", "k"}), "");
  EXPECT_EQ(error_for_request({"COMMAND"}), "");
  EXPECT_EQ(error_for_request({"GET"}), "ERR wrong number of arguments for 'get' command");
  EXPECT_EQ(error_for_request({"CLIENT"}), "ERR wrong number of arguments for 'client' command");
  EXPECT_EQ(error_for_request({"CLIENT", "ID", "x"}),
            "ERR wrong number of arguments for 'client|id' command");
}

TEST(Commands, UnknownWordsAreQuotedSafely) {
  using std::string_view_literals::operator""sv;
  EXPECT_EQ(error_for_request({"a\r\nb", "c\0d"sv, ""}),
            "ERR unknown command 'a  b', with args beginning with: 'c' '' ");
  EXPECT_EQ(error_for_request({"x", std::string(200, 'y'), "z"}),
            "ERR unknown command 'x', with args beginning with: '" + std::string(128, 'y') + "' ");
  EXPECT_EQ(error_for_request({"object", "x"}), "ERR unknown subcommand 'x'. Try OBJECT HELP.");
}

TEST(Commands, WhatIsLeftOutSaysSo) {
  EXPECT_EQ(error_for_request({"MIGRATE", "s"}),
            "ERR unknown command 'MIGRATE': Stele does not support it");
  EXPECT_EQ(error_for_request({"script", "Debug", "yes"}),
            "ERR unknown subcommand 'Debug': Stele does not support it. Try SCRIPT HELP.");
  EXPECT_EQ(error_for_request({"acl bgsave"}),
            "ERR unknown command 'acl bgsave', with args beginning with: ");
}

TEST(Commands, KeysAreFound) {
  using Positions = std::vector<size_t>;
  EXPECT_EQ(keys_of_request({"PING"}), Positions{});
  EXPECT_EQ(keys_of_request({"MSET", "a", "1", "b", "2"}), (Positions{1, 3}));
  EXPECT_EQ(keys_of_request({"BLPOP", "a", "b", "0"}), (Positions{1, 2}));
  EXPECT_EQ(keys_of_request({"OBJECT", "FREQ", "a"}), Positions{2});
  EXPECT_EQ(keys_of_request({"ZUNIONSTORE", "d", "2", "a", "b", "x"}), (Positions{1, 3, 4}));
  EXPECT_EQ(keys_of_request({"EVAL", "return 1", "0"}), Positions{});
  for (const char* count : {"0", "-1", "2", "x", "9223372036854775807"}) {
    EXPECT_EQ(keys_of_request({"ZUNION", count, "a"}), std::nullopt) << count;
  }
}

}  // namespace
}  // namespace stele::commands
