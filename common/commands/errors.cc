// The errors for requests that cannot run.
#include <algorithm>

#include "common/commands/table.h"

namespace stele::commands {
namespace {

// What Redis 7.0 has and the table lacks, each between spaces.
constexpr std::string_view kLeftOutCommands =
    " bgrewriteaof debug failover migrate module pfdebug pfselftest script|debug ";

constexpr size_t kMaxQuotedBytes = 128;

// `prefix` is empty, or a command and a bar.
bool is_left_out(const std::string& prefix, std::string_view word) {
  if (word.size() > kMaxQuotedBytes || word.find_first_of(" |") != std::string_view::npos) {
    return false;
  }
  std::string name = " " + prefix;
  for (const char c : word) name += resp::to_lower(c);
  return kLeftOutCommands.find(name + " ") != std::string_view::npos;
}

// Redis formats a word as a C string, so a zero byte ends it.
std::string quoted_word(std::string_view word, size_t max_bytes = kMaxQuotedBytes) {
  word = word.substr(0, max_bytes);
  std::string text = "'";
  text += word.substr(0, word.find('\0'));
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '\r' || c == '\n'; }, ' ');
  return text + "'";
}

std::string unknown_subcommand_error(const Command& parent, std::string_view word) {
  std::string text = "ERR unknown subcommand " + quoted_word(word);
  if (is_left_out(std::string(parent.name) + "|", word)) text += ": Stele does not support it";
  return text + ". Try " + resp::to_upper(parent.name) + " HELP.";
}

std::string unknown_command_error(resp::Args args) {
  const std::string text = "ERR unknown command " + quoted_word(args[0]);
  if (is_left_out("", args[0])) return text + ": Stele does not support it";
  std::string listed;
  for (size_t i = 1; i < args.size() && listed.size() < kMaxQuotedBytes; ++i) {
    listed += quoted_word(args[i], kMaxQuotedBytes - listed.size()) + " ";
  }
  return text + ", with args beginning with: " + listed;
}

}  // namespace

std::string resolution_error(resp::Args args) {
  if (const Command* command = resolve(args).command) {
    return "ERR wrong number of arguments for '" + std::string(command->name) + "' command";
  }
  const Command* parent = resolve(args.first(1)).command;
  return parent != nullptr ? unknown_subcommand_error(*parent, args[1])
                           : unknown_command_error(args);
}

}  // namespace stele::commands
