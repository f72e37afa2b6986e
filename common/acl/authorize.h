// Decides what a user may do. The server and the proxy both go by this, and by nothing else.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/acl/user.h"
#include "common/commands/command.h"

namespace stele::acl {

// Where selectors refuse for different reasons, the later one here is given.
enum class Reason : uint8_t { kNone, kCommand, kKey, kChannel, kLogin };

// As ACL LOG names them. The first has no name.
std::string_view name_of(Reason reason);
Reason reason_named(std::string_view name);

struct Denial {
  explicit operator bool() const { return reason != Reason::kNone; }
  auto operator<=>(const Denial&) const = default;

  // What was refused: the command's name, or the key or the channel.
  std::string_view object(const commands::Command& command, resp::Args args) const {
    return reason == Reason::kCommand ? command.name : args[position];
  }

  Reason reason = Reason::kNone;
  uint32_t position = 0;  // of the key or the channel
};

// `args` need not fit the command's arity. It allocates nothing for a command whose keys have fixed
// places.
Denial authorize(const User& user, const commands::Command& command, resp::Args args);
// Whether the request may also read keys that it does not name, as SORT's BY and GET do.
bool may_look_up_keys(const User& user, const commands::Command& command, resp::Args args);
// For a subscription that exists. A pattern must be one of the user's, letter for letter.
bool may_hear(const User& user, std::string_view channel, bool is_pattern);
// Whether it could read any string and any hash with commands, which is all that an arena holds.
bool may_read_every_key(const User& user);
bool is_unrestricted(const Rights& rights);

// Where a request came from, which decides the words of its refusal.
enum class Context : uint8_t { kTopLevel, kQueueing, kExec, kScript };

// The error reply. The reason is kCommand, kKey or kChannel.
std::string denial_error(Reason reason, const commands::Command& command, Context context);

}  // namespace stele::acl
