#include "common/commands/table.h"

#include <array>

#include "common/commands/cluster_rows.h"
#include "common/commands/data_rows.h"
#include "common/commands/scripting_rows.h"
#include "common/commands/server_rows.h"
#include "common/commands/stream_rows.h"

namespace stele::commands {
namespace {

struct CommandGroup {
  std::string_view name;
  std::span<const CommandRow> rows;
};

// Earlier rows get the first pick of slots, so GET and SET are found at the first probe.
constexpr CommandGroup kCommandGroups[] = {
    {"string", kStringRows},
    {"generic", kKeyRows},
    {"hash", kHashRows},
    {"list", kListRows},
    {"set", kSetRows},
    {"sorted-set", kSortedSetRows},
    {"bitmap", kBitmapRows},
    {"stream", kStreamRows},
    {"hyperloglog", kHyperLogLogRows},
    {"geo", kGeoRows},
    {"connection", kConnectionRows},
    {"transactions", kTransactionRows},
    {"scripting", kScriptingRows},
    {"pubsub", kPubSubRows},
    {"server", kServerRows},
    {"cluster", kClusterRows},
};

constexpr size_t kCommandCount = [] {
  size_t count = 0;
  for (const CommandGroup& group : kCommandGroups) count += group.rows.size();
  return count;
}();

constexpr int kNameSlotBits = 10;
constexpr size_t kNameSlots = size_t{1} << kNameSlotBits;
constexpr size_t kShortestCommandName = 3;

// Samples the name, so it takes the same time at any length. Setting bit 5 folds the letter case.
constexpr size_t first_name_slot(std::string_view name) {
  const auto at = [name](size_t i) { return uint64_t{static_cast<uint8_t>(name[i])}; };
  const size_t size = name.size();
  const uint64_t sample = at(0) | at(1) << 8 | at(size / 2) << 16 | at(size - 2) << 24 |
                          at(size - 1) << 32 | uint64_t{size} << 40;
  return ((sample | 0x2020202020) * 0x9e3779b97f4a7c15) >> (64 - kNameSlotBits);
}

constexpr Routing routing_of(const CommandRow& row) {
  Routing routing = row.routing;
  if ((row.flags & kBlocking) != 0) routing.flags |= kMayWait;
  if ((routing.flags & (kMayWait | kListens)) != 0) routing.route = Route::kPinned;
  if (routing.read != Read::kNone) routing.route = Route::kRead;
  if ((row.flags & kReadOnly) != 0) routing.flags |= kChangesNothing;
  // A shard channel goes by its own slot.
  if ((row.flags & kPubSub) != 0 && row.keys.first == 0) routing.flags |= kToSubscribers;
  return routing;
}

struct CommandTable {
  constexpr CommandTable() {
    uint16_t id = 0;
    uint16_t parent = 0;
    for (const CommandGroup& group : kCommandGroups) {
      for (const CommandRow& row : group.rows) {
        commands[id] = {row.name,   row.arity,   row.flags, row.keys, routing_of(row),
                        group.name, row.summary, {},        id};
        pointers[id] = &commands[id];
        if (is_subcommand(row.name)) {
          commands[parent].subcommands = {&pointers[parent + 1], static_cast<size_t>(id - parent)};
        } else {
          parent = id;
          size_t slot = first_name_slot(row.name);
          while (slots[slot] != 0) slot = (slot + 1) % kNameSlots;
          slots[slot] = id + 1;
        }
        ++id;
      }
    }
  }

  static constexpr bool is_subcommand(std::string_view name) {
    for (const char c : name) {
      if (c == '|') return true;
    }
    return false;
  }

  std::array<Command, kCommandCount> commands{};
  std::array<const Command*, kCommandCount> pointers{};
  std::array<uint16_t, kNameSlots> slots{};  // open addressing; an id plus one, or zero
};

constexpr CommandTable kCommandTable;

const Command* find_top_level(std::string_view name) {
  if (name.size() < kShortestCommandName) return nullptr;
  for (size_t slot = first_name_slot(name); kCommandTable.slots[slot] != 0;
       slot = (slot + 1) % kNameSlots) {
    const Command& command = kCommandTable.commands[kCommandTable.slots[slot] - 1];
    if (resp::is_word(name, command.name)) return &command;
  }
  return nullptr;
}

bool fits_arity(const Command& command, resp::Args args) {
  const auto count = static_cast<int64_t>(args.size());
  return command.arity < 0 ? count >= -command.arity : count == command.arity;
}

const Command* find_subcommand(const Command& parent, std::string_view name) {
  for (const Command* command : parent.subcommands) {
    if (resp::is_word(name, command->name.substr(parent.name.size() + 1))) return command;
  }
  return nullptr;
}

}  // namespace

std::span<const Command> all_commands() { return kCommandTable.commands; }

const Command* find_command(std::string_view name) {
  if (const Command* command = find_top_level(name)) return command;
  const size_t bar = name.find('|');
  if (bar == std::string_view::npos) return nullptr;
  const Command* parent = find_top_level(name.substr(0, bar));
  return parent != nullptr ? find_subcommand(*parent, name.substr(bar + 1)) : nullptr;
}

const Command& parent_of(const Command& command) {
  return *find_top_level(command.name.substr(0, command.name.find('|')));
}

Resolution resolve(resp::Args args) {
  const Command* command = find_top_level(args[0]);
  if (command != nullptr && !command->subcommands.empty() && args.size() > 1) {
    command = find_subcommand(*command, args[1]);
  }
  return {command, command != nullptr && fits_arity(*command, args)};
}

Resolution resolve(resp::Args args, const Command* likely) {
  // A command that has keys in the first place has no subcommands, and is none.
  const bool same =
      likely != nullptr && likely->keys.first == 1 && resp::is_word(args[0], likely->name);
  return same ? Resolution{likely, fits_arity(*likely, args)} : resolve(args);
}

}  // namespace stele::commands
