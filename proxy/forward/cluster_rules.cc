#include "proxy/forward/cluster_rules.h"

#include <algorithm>
#include <vector>

#include "common/commands/table.h"
#include "common/protocol/slots.h"

namespace stele::proxy {
namespace {

bool names_other_database(std::string_view word) {
  return resp::parse_integer(word).value_or(0) != 0;
}

}  // namespace

std::string_view cluster_refusal(const commands::Command& command, resp::Args args) {
  if (command.name == "select" && names_other_database(args[1]))
    return "ERR SELECT is not allowed in cluster mode";
  if (command.name == "move") return "ERR MOVE is not allowed in cluster mode";
  if (command.name == "swapdb") return "ERR SWAPDB is not allowed in cluster mode";
  for (size_t i = 3; command.name == "copy" && i + 1 < args.size(); ++i) {
    if (resp::is_word(args[i], "db") && names_other_database(args[i + 1])) {
      return "ERR Copying to another database is not allowed in cluster mode";
    }
  }
  if (command.keys.first == command.keys.last && !command.keys.movable()) return {};
  thread_local std::vector<size_t> positions;
  if (!commands::find_keys(command, args, positions) || positions.size() < 2) return {};
  const uint16_t slot = protocol::slot_of(args[positions.front()]);
  const auto in_slot = [&](size_t position) { return protocol::slot_of(args[position]) == slot; };
  return std::ranges::all_of(positions, in_slot) ? std::string_view() : kCrossSlotError;
}

std::string_view splitting_error(const Request& request) {
  if (request.command->routing.merge == commands::Merge::kNone) return kCrossSlotError;
  // Any one server would complain of the others' keys first.
  const bool lacks_value = request.command->keys.step == 2 && request.args.size() % 2 == 0;
  return lacks_value ? "ERR wrong number of arguments for 'mset' command" : "";
}

std::string refusal_of(const Request& request) {
  if (!commands::resolve(request.args).runnable) return commands::resolution_error(request.args);
  return std::string(cluster_refusal(*request.command, request.args));
}

}  // namespace stele::proxy
