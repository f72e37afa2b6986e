#include "server/commands/call.h"

#include <fmt/core.h>

#include <cassert>

#include "server/engine/engine.h"

namespace stele::server {
namespace {

std::string_view parent_name(const commands::Command& subcommand) {
  return subcommand.name.substr(0, subcommand.name.find('|'));
}

std::string in_capitals(std::string_view name) {
  std::string text(name);
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

void list_subcommands(Call& call) {
  const commands::Command& parent = *commands::find_command(parent_name(call.command));
  call.reply.array(1 + 2 * parent.subcommands.size());
  call.reply.status(in_capitals(parent.name) +
                    " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
  for (const commands::Command* subcommand : parent.subcommands) {
    call.reply.status(in_capitals(subcommand->name.substr(parent.name.size() + 1)));
    call.reply.status(fmt::format("    {}.", subcommand->summary));
  }
}

void refuse_unsupported(Call& call) {
  call.reply.error(fmt::format("ERR Stele does not support the '{}' command", call.command.name));
}

}  // namespace

void Reply::error(std::string_view text) {
  stats_->count_error(text);
  Writer::error(text);
}

void Reply::relay(resp::Output& other) {
  std::string_view start;
  other.front({&start, 1}, other.size());
  if (start.starts_with('-')) stats_->count_error(start.substr(1));
  output().splice(other);
}

bool Call::block(resp::Args keys, Type type, int64_t timeout_ms) {
  if (!nested) engine.block(*this, keys, type, timeout_ms);
  return !nested;
}

void Call::refuse_subcommand() {
  reply.error(
      fmt::format("ERR unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.",
                  args[1], in_capitals(parent_name(command))));
}

Registry Registry::of_all_commands() {
  Registry registry;
  for (const commands::Command& command : commands::all_commands()) {
    registry.handlers_[command.id] =
        command.name.ends_with("|help") ? list_subcommands : refuse_unsupported;
  }
  add_config_commands(registry);
  add_connection_commands(registry);
  add_data_commands(registry);
  add_introspection_commands(registry);
  add_monitoring_commands(registry);
  add_pubsub_commands(registry);
  add_scripting_commands(registry);
  add_transaction_commands(registry);
  return registry;
}

void Registry::add(std::string_view name, Handler handler) {
  const commands::Command* command = commands::find_command(name);
  assert(command != nullptr);
  handlers_[command->id] = handler;
}

}  // namespace stele::server
