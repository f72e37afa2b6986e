// The one table of commands. The server dispatches by it, the proxy routes by it, and COMMAND
// prints it. It is constant, so any thread may read it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/commands/command.h"
#include "common/resp/text.h"

namespace stele::commands {

// Commands and subcommands alike.
std::span<const Command> all_commands();

// By a name in any letter case, "client|list" included. Null if there is none.
const Command* find_command(std::string_view name);

// CLIENT for CLIENT LIST. Any other command is its own parent.
const Command& parent_of(const Command& command);

struct Resolution {
  const Command* command;  // the subcommand, if there is one; null if the name is unknown
  bool runnable;           // known, and with a right number of arguments
};

// Does not allocate. `args` is not empty.
Resolution resolve(resp::Args args);
// The same, and quicker if it is `likely`, as in a pipeline of like requests. That may be null.
Resolution resolve(resp::Args args, const Command* likely);

// The error reply for a request that is not runnable. For a command of Redis that Stele leaves out,
// it says so.
std::string resolution_error(resp::Args args);

// Replaces `positions` with those of the request's keys. False if they are malformed.
bool find_keys(const Command& command, resp::Args args, std::vector<size_t>& positions);

}  // namespace stele::commands
