// COMMAND: the command table in the forms that clients read.
#include <algorithm>
#include <string>

#include "server/commands/registry.h"
#include "server/engine/call.h"
#include "server/engine/glob.h"

namespace stele::server {
namespace {

using CommandList = std::vector<const commands::Command*>;

// In Redis's order. It does not show kMayReplicate.
constexpr std::pair<uint32_t, std::string_view> kFlagNames[] = {
    {commands::kWrite, "write"},
    {commands::kReadOnly, "readonly"},
    {commands::kDenyOom, "denyoom"},
    {commands::kAdmin, "admin"},
    {commands::kPubSub, "pubsub"},
    {commands::kNoScript, "noscript"},
    {commands::kBlocking, "blocking"},
    {commands::kLoading, "loading"},
    {commands::kStale, "stale"},
    {commands::kSkipMonitor, "skip_monitor"},
    {commands::kSkipSlowlog, "skip_slowlog"},
    {commands::kAsking, "asking"},
    {commands::kFast, "fast"},
    {commands::kNoAuth, "no_auth"},
    {commands::kNoMandatoryKeys, "no_mandatory_keys"},
    {commands::kNoAsyncLoading, "no_async_loading"},
    {commands::kNoMulti, "no_multi"},
    {commands::kAllowBusy, "allow_busy"},
};

CommandList top_level_commands() {
  CommandList commands;
  for (const commands::Command& command : commands::all_commands()) {
    if (command.name.find('|') == std::string_view::npos) commands.push_back(&command);
  }
  return commands;
}

// Those that the request names, with null for an unknown name; all of them if it names none.
CommandList named_commands(resp::Args args) {
  if (args.size() <= 2) return top_level_commands();
  CommandList commands;
  for (const std::string_view name : args.subspan(2))
    commands.push_back(commands::find_command(name));
  return commands;
}

// Redis's ACL categories, as far as the group and the flags imply them.
std::vector<std::string_view> categories_of(const commands::Command& command) {
  std::vector<std::string_view> names;
  const auto add_if = [&](bool applies, std::string_view name) {
    if (applies) names.push_back(name);
  };
  const std::string_view group = command.group;
  add_if(group == "generic", "@keyspace");
  add_if(command.has(commands::kReadOnly) && group != "scripting", "@read");
  add_if(command.has(commands::kWrite), "@write");
  add_if(group == "set", "@set");
  add_if(group == "sorted-set", "@sortedset");
  add_if(group == "list", "@list");
  add_if(group == "hash", "@hash");
  add_if(group == "string", "@string");
  add_if(group == "bitmap", "@bitmap");
  add_if(command.has(commands::kPubSub), "@pubsub");
  add_if(command.has(commands::kAdmin), "@admin");
  names.push_back(command.has(commands::kFast) ? "@fast" : "@slow");
  add_if(command.has(commands::kBlocking), "@blocking");
  add_if(command.has(commands::kAdmin), "@dangerous");
  add_if(group == "connection", "@connection");
  add_if(group == "transactions", "@transaction");
  add_if(group == "scripting", "@scripting");
  return names;
}

void write_status_set(resp::Writer reply, const std::vector<std::string_view>& names) {
  reply.set(names.size());
  for (const std::string_view name : names) reply.status(name);
}

void write_key_step(resp::Writer reply, std::string_view step, std::string_view type,
                    std::initializer_list<std::pair<std::string_view, int>> fields) {
  reply.bulk(step);
  reply.map(2);
  reply.bulk("type");
  reply.bulk(type);
  reply.bulk("spec");
  reply.map(fields.size());
  for (const auto& [name, value] : fields) {
    reply.bulk(name);
    reply.integer(value);
  }
}

void write_key_specs(resp::Writer reply, const commands::Command& command) {
  const commands::KeySpec& keys = command.keys;
  const auto begin_spec = [&](int index) {
    reply.map(3);
    reply.bulk("flags");
    write_status_set(reply, {command.has(commands::kReadOnly) ? "RO" : "RW"});
    write_key_step(reply, "begin_search", "index", {{"index", index}});
  };
  reply.set((keys.first != 0 ? 1 : 0) + (keys.count_at != 0 ? 1 : 0));
  if (keys.first != 0) {
    begin_spec(keys.first);
    const int last = keys.last < 0 ? keys.last : keys.last - keys.first;
    write_key_step(reply, "find_keys", "range",
                   {{"lastkey", last}, {"keystep", keys.step}, {"limit", 0}});
  }
  if (keys.count_at != 0) {
    begin_spec(keys.count_at);
    write_key_step(reply, "find_keys", "keynum",
                   {{"keynumidx", 0}, {"firstkey", 1}, {"keystep", 1}});
  }
}

void write_command_info(resp::Writer reply, const commands::Command& command) {
  std::vector<std::string_view> flags;
  for (const auto& [flag, name] : kFlagNames) {
    if (command.has(flag)) flags.push_back(name);
  }
  if (command.keys.movable()) flags.emplace_back("movablekeys");

  reply.array(10);
  reply.bulk(command.name);
  reply.integer(command.arity);
  write_status_set(reply, flags);
  reply.integer(command.keys.first);
  reply.integer(command.keys.last);
  reply.integer(command.keys.step);
  write_status_set(reply, categories_of(command));
  reply.set(0);  // tips
  write_key_specs(reply, command);
  command.subcommands.empty() ? reply.set(0) : reply.array(command.subcommands.size());
  for (const commands::Command* subcommand : command.subcommands) {
    write_command_info(reply, *subcommand);
  }
}

void write_command_docs(resp::Writer reply, std::span<const commands::Command* const> commands) {
  reply.map(commands.size());
  for (const commands::Command* command : commands) {
    reply.bulk(command->name);
    reply.map(command->subcommands.empty() ? 2 : 3);
    reply.bulk("summary");
    reply.bulk(command->summary);
    reply.bulk("group");
    reply.bulk(command->group);
    if (command->subcommands.empty()) continue;
    reply.bulk("subcommands");
    write_command_docs(reply, command->subcommands);
  }
}

void command_info(Call& call) {
  const CommandList commands = named_commands(call.args);
  call.reply.array(commands.size());
  for (const commands::Command* command : commands) {
    command != nullptr ? write_command_info(call.reply, *command) : call.reply.null();
  }
}

void command_docs(Call& call) {
  CommandList commands = named_commands(call.args);
  std::erase(commands, nullptr);
  write_command_docs(call.reply, commands);
}

void command_list(Call& call) {
  const resp::Args args = call.args;
  const bool filtered = args.size() == 5 && resp::is_word(args[2], "filterby");
  const auto by = [&](std::string_view kind) { return filtered && resp::is_word(args[3], kind); };
  if (args.size() != 2 && !by("pattern") && !by("aclcat") && !by("module")) {
    return call.reply.error("ERR syntax error");
  }
  const auto is_wanted_category = [&](std::string_view name) {
    return resp::is_word(args[4], name.substr(1));
  };
  std::vector<std::string_view> names;
  for (const commands::Command& command : commands::all_commands()) {
    const std::vector<std::string_view> categories = categories_of(command);
    if (!filtered || (by("pattern") && glob_match(args[4], command.name, true)) ||
        (by("aclcat") && std::any_of(categories.begin(), categories.end(), is_wanted_category))) {
      names.push_back(command.name);
    }
  }
  call.reply.words(names);
}

void command_getkeys(Call& call) {
  const resp::Args request = call.args.subspan(2);
  const auto [command, runnable] = commands::resolve(request);
  if (command == nullptr) return call.reply.error("ERR Invalid command specified");
  if (!command->keys.any()) {
    return call.reply.error("ERR The command has no key arguments");
  }
  if (!runnable) return call.reply.error("ERR Invalid number of arguments specified for command");
  std::vector<size_t> positions;
  if (!commands::find_keys(*command, request, positions)) positions.clear();
  if (positions.empty() && !command->has(commands::kNoMandatoryKeys)) {
    return call.reply.error("ERR Invalid arguments specified for command");
  }
  call.reply.array(positions.size());
  for (const size_t position : positions) call.reply.bulk(request[position]);
}

}  // namespace

void add_introspection_commands(Registry& registry) {
  registry.add("command", command_info);
  registry.add("command|info", command_info);
  registry.add("command|docs", command_docs);
  registry.add("command|list", command_list);
  registry.add("command|getkeys", command_getkeys);
  registry.add("command|count",
               [](Call& call) { call.reply.integer(std::ssize(top_level_commands())); });
}

}  // namespace stele::server
