// COMMAND COUNT and COMMAND LIST.
#include "server/commands/admin/introspection.h"

#include "common/commands/categories.h"
#include "common/resp/glob.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"

namespace stele::server {
namespace {

void command_list(Call& call) {
  const resp::Args args = call.args;
  const bool filtered = args.size() == 5 && resp::is_word(args[2], "filterby");
  const auto by = [&](std::string_view kind) { return filtered && resp::is_word(args[3], kind); };
  if (args.size() != 2 && !by("pattern") && !by("aclcat") && !by("module")) {
    return call.reply.error(errors::kSyntax);
  }
  const commands::Categories category = by("aclcat") ? commands::find_category(args[4]) : 0;
  std::vector<std::string_view> names;
  for (const commands::Command& command : commands::all_commands()) {
    if (!filtered || (by("pattern") && resp::glob_match(args[4], command.name, true)) ||
        (commands::categories_of(command) & category) != 0) {
      names.push_back(command.name);
    }
  }
  call.reply.words(names);
}

}  // namespace

CommandList named_commands(resp::Args args) {
  CommandList commands;
  for (size_t i = 2; i < args.size(); ++i) commands.push_back(commands::find_command(args[i]));
  if (!commands.empty()) return commands;
  for (const commands::Command& command : commands::all_commands()) {
    if (command.name.find('|') == std::string_view::npos) commands.push_back(&command);
  }
  return commands;
}

void write_status_set(resp::Writer reply, const std::vector<std::string_view>& names) {
  reply.set(names.size());
  for (const std::string_view name : names) reply.status(name);
}

void add_introspection_commands(Registry& registry) {
  add_command_docs_commands(registry);
  add_command_info_commands(registry);
  registry.add("command|list", command_list);
  registry.add("command|count",
               [](Call& call) { call.reply.integer(std::ssize(named_commands(call.args))); });
}

}  // namespace stele::server
