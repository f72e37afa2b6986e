// COMMAND DOCS, from which redis-cli takes its hints and its help.
#include <algorithm>
#include <optional>

#include "common/commands/key_uses.h"
#include "server/commands/admin/introspection.h"
#include "server/commands/admin/syntax.h"

namespace stele::server {
namespace {

// Writes one command's arguments, and tells with each key which of its key rules finds it.
class ArgumentDocsWriter {
 public:
  ArgumentDocsWriter(resp::Writer reply, const commands::Command& command)
      : reply_(reply), rules_(commands::key_rules(command)) {}

  void write(const std::vector<ArgumentSyntax>& arguments) {
    reply_.bulk("arguments");
    reply_.array(arguments.size());
    for (const ArgumentSyntax& argument : arguments) write(argument);
  }

 private:
  // Keys have the rules in turn, and share the last. SORT's patterns have one between two keys'.
  std::optional<size_t> rule_of(const ArgumentSyntax& argument) {
    if (argument.type == "key") return std::min(next_rule_++, rules_.size() - 1);
    if (argument.type != "pattern" || rules_.size() < 2) return std::nullopt;
    next_rule_ = 2;
    return 1;
  }

  void write(const ArgumentSyntax& argument) {
    const std::optional<size_t> rule = rule_of(argument);
    std::vector<std::string_view> flags;
    if (argument.optional) flags.emplace_back("optional");
    if (argument.multiple) flags.emplace_back("multiple");
    if (argument.multiple_token) flags.emplace_back("multiple_token");

    reply_.map(2 + (rule ? 1 : 0) + (argument.token.empty() ? 0 : 1) + (flags.empty() ? 0 : 1) +
               (argument.parts.empty() ? 0 : 1));
    reply_.bulk("name");
    reply_.bulk(argument.name);
    reply_.bulk("type");
    reply_.bulk(argument.type);
    if (rule) {
      reply_.bulk("key_spec_index");
      reply_.integer(static_cast<int64_t>(*rule));
    }
    if (!argument.token.empty()) {
      reply_.bulk("token");
      reply_.bulk(argument.token);
    }
    if (!flags.empty()) {
      reply_.bulk("flags");
      write_status_set(reply_, flags);
    }
    if (!argument.parts.empty()) write(argument.parts);
  }

  resp::Writer reply_;
  std::vector<commands::KeyRule> rules_;
  size_t next_rule_ = 0;
};

void write_command_docs(resp::Writer reply, std::span<const commands::Command* const> commands) {
  reply.map(commands.size());
  for (const commands::Command* command : commands) {
    const std::vector<ArgumentSyntax> arguments = parse_syntax(syntax_of(*command));
    reply.bulk(command->name);
    reply.map(2 + (arguments.empty() ? 0 : 1) + (command->subcommands.empty() ? 0 : 1));
    reply.bulk("summary");
    reply.bulk(command->summary);
    reply.bulk("group");
    reply.bulk(command->group);
    if (!arguments.empty()) ArgumentDocsWriter(reply, *command).write(arguments);
    if (command->subcommands.empty()) continue;
    reply.bulk("subcommands");
    write_command_docs(reply, command->subcommands);
  }
}

void command_docs(Call& call) {
  CommandList commands = named_commands(call.args);
  std::erase(commands, nullptr);
  write_command_docs(call.reply, commands);
}

}  // namespace

void add_command_docs_commands(Registry& registry) { registry.add("command|docs", command_docs); }

}  // namespace stele::server
