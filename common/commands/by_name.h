// For tables that say more about commands than their rows do. One row of such a table serves all
// the commands in its `names`, which has spaces between them.
#pragma once

#include <algorithm>
#include <cassert>
#include <span>
#include <string_view>
#include <vector>

#include "common/commands/table.h"

namespace stele::commands {

// By Command::id, the one row that names the command, or null.
template <typename Row>
std::vector<const Row*> index_by_command(std::span<const Row> rows) {
  std::vector<const Row*> index(all_commands().size());
  for (const Row& row : rows) {
    for (std::string_view names = row.names; !names.empty();) {
      const std::string_view name = names.substr(0, names.find(' '));
      names.remove_prefix(std::min(names.size(), name.size() + 1));
      const Command* command = find_command(name);
      assert(command != nullptr && index[command->id] == nullptr);
      index[command->id] = &row;
    }
  }
  return index;
}

// The row of `kRows` that names the command, or null. In constant time.
template <const auto& kRows>
const auto* row_for(const Command& command) {
  static const auto kIndex = index_by_command(std::span(std::begin(kRows), std::end(kRows)));
  return kIndex[command.id];
}

}  // namespace stele::commands
