// What the files behind COMMAND, MEMORY and LATENCY share.
#pragma once

#include <string_view>
#include <vector>

#include "server/engine/call.h"

namespace stele::server {

using CommandList = std::vector<const commands::Command*>;

// Those that the request names after its subcommand, with null for an unknown name. If it names
// none, all that are not subcommands.
CommandList named_commands(resp::Args args);

void write_status_set(resp::Writer reply, const std::vector<std::string_view>& names);

void add_command_docs_commands(Registry& registry);
void add_command_info_commands(Registry& registry);
void add_latency_commands(Registry& registry);
void add_memory_commands(Registry& registry);

}  // namespace stele::server
