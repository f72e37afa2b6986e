// The one table of commands. The server dispatches by it, the proxy routes by it, and COMMAND
// prints it. It is constant, so any thread may read it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/resp/text.h"

namespace stele::commands {

// Redis's command flags.
enum CommandFlag : uint32_t {
  kWrite = 1U << 0,
  kReadOnly = 1U << 1,
  kDenyOom = 1U << 2,
  kAdmin = 1U << 3,
  kPubSub = 1U << 4,
  kNoScript = 1U << 5,
  kBlocking = 1U << 6,
  kLoading = 1U << 7,
  kStale = 1U << 8,
  kSkipMonitor = 1U << 9,
  kSkipSlowlog = 1U << 10,
  kFast = 1U << 11,
  kNoAuth = 1U << 12,
  kMayReplicate = 1U << 13,
  kNoMandatoryKeys = 1U << 14,
  kNoMulti = 1U << 15,
  kAllowBusy = 1U << 16,
};

// Where a command's keys are: a fixed range, then as many as an argument counts.
struct KeySpec {
  int first = 0;  // zero: no fixed range
  int last = 0;   // negative: counted from the end
  int step = 0;
  int count_at = 0;  // the position of a "numkeys" argument that the keys follow; zero: none
};

struct Command {
  std::string_view name;  // lower case; "client|list" for a subcommand
  int arity;              // negative: at least that many
  uint32_t flags;
  KeySpec keys;
  std::string_view group;
  std::string_view summary;
  std::span<const Command* const> subcommands;
  uint16_t id;  // its position in all_commands()

  bool has(uint32_t any_of) const { return (flags & any_of) != 0; }
};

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

// The error reply for a request that is not runnable. For a command of Redis that Stele leaves out,
// it says so.
std::string resolution_error(resp::Args args);

// Replaces `positions` with those of the request's keys. False if its key count is malformed.
bool find_keys(const Command& command, resp::Args args, std::vector<size_t>& positions);

}  // namespace stele::commands
