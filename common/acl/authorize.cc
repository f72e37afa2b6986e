#include "common/acl/authorize.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <vector>

#include "common/commands/key_uses.h"
#include "common/commands/table.h"
#include "common/resp/glob.h"

namespace stele::acl {
namespace {

constexpr std::array<std::string_view, 5> kReasonNames = {"", "command", "key", "channel", "auth"};

constexpr uint8_t access_for(uint16_t uses) {
  constexpr uint16_t kChanges = commands::kKeyUpdate | commands::kKeyInsert | commands::kKeyDelete;
  return ((uses & commands::kKeyAccess) != 0 ? kMayRead : 0) |
         ((uses & kChanges) != 0 ? kMayWrite : 0);
}

// What a command's arguments name, worked out once.
struct Needs {
  enum class Names : uint8_t { kNothing, kOneKey, kKeys, kOneChannel, kChannels, kPatterns };

  Names names = Names::kNothing;
  uint8_t access = 0;  // for kOneKey, which is the first argument
};

Needs work_out_needs(const commands::Command& command) {
  using Names = Needs::Names;
  if (command.name == "publish" || command.name == "spublish") return {Names::kOneChannel};
  if (command.name == "subscribe" || command.name == "ssubscribe") return {Names::kChannels};
  if (command.name == "psubscribe") return {Names::kPatterns};
  if (!command.keys.any() || command.has(commands::kPubSub)) return {};
  const uint16_t uses = commands::key_rules(command).front().uses;
  const bool plain = command.keys.first == 1 && command.keys.last == 1 && !command.keys.movable() &&
                     (uses & commands::kVariableUse) == 0;
  return plain ? Needs{Names::kOneKey, access_for(uses)} : Needs{Names::kKeys};
}

Needs needs_of(const commands::Command& command) {
  static const auto kNeeds = [] {
    std::array<Needs, CommandSet().size()> needs;
    for (const commands::Command& each : commands::all_commands())
      needs[each.id] = work_out_needs(each);
    return needs;
  }();
  return kNeeds[command.id];
}

bool allows_first_argument(const Selector& selector, const commands::Command& command,
                           resp::Args args) {
  const auto words = selector.first_arguments.find(command.id);
  if (words == selector.first_arguments.end() || args.size() < 2) return false;
  return std::ranges::any_of(words->second, [&](std::string_view word) {
    return std::ranges::equal(word, args[1], {}, resp::to_lower, resp::to_lower);
  });
}

bool allows_key(const Selector& selector, std::string_view key, uint8_t access) {
  for (const KeyPattern& pattern : selector.keys) {
    if ((pattern.access & access) == access && pattern.matches(key)) return true;
  }
  return false;
}

Denial check_keys(const Selector& selector, const commands::Command& command, resp::Args args) {
  const auto refuses = [&](size_t position, size_t nth) {
    const uint8_t access = access_for(commands::uses_of_key(command, args, nth));
    return !allows_key(selector, args[position], access);
  };
  const commands::KeySpec& keys = command.keys;
  if (!keys.movable()) {
    const int64_t size = std::ssize(args);
    const int64_t end = std::min(size, keys.last < 0 ? size + keys.last + 1 : keys.last + 1);
    for (int64_t i = keys.first; i < end; i += keys.step) {
      if (refuses(i, i - keys.first)) return {Reason::kKey, static_cast<uint32_t>(i)};
    }
    return {};
  }
  // A request whose keys are malformed fails before it touches any.
  std::vector<size_t> positions;
  commands::find_keys(command, args, positions);
  for (size_t nth = 0; nth < positions.size(); ++nth) {
    if (refuses(positions[nth], nth)) return {Reason::kKey, static_cast<uint32_t>(positions[nth])};
  }
  return {};
}

bool allows_channel(const Selector& selector, std::string_view name, bool is_pattern) {
  return selector.all_channels ||
         std::ranges::any_of(selector.channels, [&](const std::string& glob) {
           return is_pattern ? glob == name : resp::glob_match(glob, name);
         });
}

Denial check_channels(const Selector& selector, Needs::Names names, resp::Args args) {
  for (uint32_t i = 1; i < args.size() && (i == 1 || names != Needs::Names::kOneChannel); ++i) {
    if (!allows_channel(selector, args[i], names == Needs::Names::kPatterns))
      return {Reason::kChannel, i};
  }
  return {};
}

Denial check_selector(const Selector& selector, const commands::Command& command, resp::Args args) {
  if (!selector.commands[command.id] && !command.has(commands::kNoAuth) &&
      !allows_first_argument(selector, command, args)) {
    return {Reason::kCommand};
  }
  if (selector.all_keys && selector.all_channels) return {};
  const Needs needs = needs_of(command);
  switch (needs.names) {
    case Needs::Names::kNothing:
      return {};
    case Needs::Names::kOneKey:
      if (selector.all_keys || args.size() < 2 || allows_key(selector, args[1], needs.access))
        return {};
      return {Reason::kKey, 1};
    case Needs::Names::kKeys:
      return selector.all_keys ? Denial{} : check_keys(selector, command, args);
    default:
      return check_channels(selector, needs.names, args);
  }
}

Denial check_rights(const Rights& rights, const commands::Command& command, resp::Args args) {
  Denial nearest{Reason::kCommand};
  for (const Selector& selector : rights) {
    const Denial denial = check_selector(selector, command, args);
    if (!denial) return {};
    nearest = std::max(nearest, denial);
  }
  return nearest;
}

// Whether its rights, and each of its limits, have a selector that passes.
template <typename Test>
bool has_selector(const User& user, Test test) {
  const auto has_one = [&](const Rights& rights) { return std::ranges::any_of(rights, test); };
  return has_one(user.rights) && std::ranges::all_of(user.limits, has_one);
}

}  // namespace

std::string_view name_of(Reason reason) { return kReasonNames[static_cast<size_t>(reason)]; }

Reason reason_named(std::string_view name) {
  const auto* found = std::ranges::find(kReasonNames, name);
  return static_cast<Reason>(found != kReasonNames.end() ? found - kReasonNames.begin() : 0);
}

Denial authorize(const User& user, const commands::Command& command, resp::Args args) {
  Denial denial = check_rights(user.rights, command, args);
  for (auto limit = user.limits.begin(); !denial && limit != user.limits.end(); ++limit) {
    denial = check_rights(*limit, command, args);
  }
  return denial;
}

bool may_look_up_keys(const User& user, const commands::Command& command, resp::Args args) {
  return has_selector(user, [&](const Selector& selector) {
    return selector.reads_every_key() && !check_selector(selector, command, args);
  });
}

bool may_hear(const User& user, std::string_view channel, bool is_pattern) {
  return has_selector(user, [&](const Selector& selector) {
    return allows_channel(selector, channel, is_pattern);
  });
}

bool may_read_every_key(const User& user) {
  static const std::array kReads = {commands::find_command("get")->id,
                                    commands::find_command("hgetall")->id};
  return std::ranges::all_of(kReads, [&](uint16_t id) {
    return has_selector(user, [id](const Selector& selector) {
      return selector.commands[id] && selector.reads_every_key();
    });
  });
}

bool is_unrestricted(const Rights& rights) {
  return std::ranges::any_of(rights, &Selector::unrestricted);
}

std::string denial_error(Reason reason, const commands::Command& command, Context context) {
  assert(reason != Reason::kNone && reason != Reason::kLogin);
  const auto by_reason = [reason](const char* of_command, const char* of_key,
                                  const char* of_channel) {
    if (reason == Reason::kCommand) return of_command;
    return reason == Reason::kKey ? of_key : of_channel;
  };
  if (context == Context::kScript) {
    return fmt::format(
        "ERR The user executing the script can't {}",
        by_reason("run this command or subcommand",
                  "access at least one of the keys mentioned in the command arguments",
                  "publish to the channel mentioned in the command"));
  }
  if (context == Context::kExec) {
    return fmt::format(
        "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC "
        "call. This command is no longer allowed for the following reason: no permission to {}",
        by_reason("execute the command or subcommand", "touch the specified keys",
                  "access one of the channels used as arguments"));
  }
  if (reason == Reason::kCommand)
    return fmt::format("NOPERM this user has no permissions to run the '{}' command", command.name);
  return fmt::format(
      "NOPERM this user has no permissions to access one of the {}s used as arguments",
      name_of(reason));
}

}  // namespace stele::acl
