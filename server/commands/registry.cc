#include "server/commands/registry.h"

#include <fmt/core.h>

namespace stele::server {
namespace {

void list_subcommands(Call& call) {
  const commands::Command& parent = commands::parent_of(call.command);
  call.reply.array(1 + 2 * parent.subcommands.size());
  call.reply.status(resp::to_upper(parent.name) +
                    " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:");
  for (const commands::Command* subcommand : parent.subcommands) {
    call.reply.status(resp::to_upper(subcommand->name.substr(parent.name.size() + 1)));
    call.reply.status(fmt::format("    {}.", subcommand->summary));
  }
}

void refuse_unsupported(Call& call) {
  call.reply.error(fmt::format("ERR Stele does not support the '{}' command", call.command.name));
}

}  // namespace

Registry make_registry() {
  Registry registry;
  for (const commands::Command& command : commands::all_commands()) {
    registry.add(command.name,
                 command.name.ends_with("|help") ? list_subcommands : refuse_unsupported);
  }
  add_acl_commands(registry);
  add_bitfield_commands(registry);
  add_bitmap_commands(registry);
  add_client_tracking_commands(registry);
  add_config_commands(registry);
  add_connection_commands(registry);
  add_control_commands(registry);
  add_dump_commands(registry);
  add_expiry_commands(registry);
  add_function_commands(registry);
  add_geo_commands(registry);
  add_hash_commands(registry);
  add_hyperloglog_commands(registry);
  add_introspection_commands(registry);
  add_key_commands(registry);
  add_lcs_commands(registry);
  add_list_commands(registry);
  add_list_pop_commands(registry);
  add_monitoring_commands(registry);
  add_pubsub_commands(registry);
  add_random_member_commands(registry);
  add_scan_commands(registry);
  add_scripting_commands(registry);
  add_set_commands(registry);
  add_sort_commands(registry);
  add_sorted_algebra_commands(registry);
  add_sorted_range_commands(registry);
  add_sorted_set_commands(registry);
  add_stream_commands(registry);
  add_string_commands(registry);
  add_string_edit_commands(registry);
  add_transaction_commands(registry);
  return registry;
}

}  // namespace stele::server
