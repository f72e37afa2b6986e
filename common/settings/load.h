// Fills a table from a file, then STELE_* variables, then flags, so that the later ones win.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/settings/command_line.h"
#include "common/settings/file.h"
#include "common/settings/table.h"

namespace stele::settings {

// Applies one source's directives in order, and returns warnings about those that had no effect.
// Throws an Error that starts with the origin of the directive at fault.
std::vector<std::string> apply_directives(const Table& table,
                                          const std::vector<Directive>& directives);

// What the STELE_* variables say of the table's settings.
std::vector<Directive> environment_directives(const Table& table);

// Returns false if the command line asked a question that has now been answered, such as --help.
// `check` judges the settings as a whole. Logs the warnings, and throws Error.
bool load(const Program& program, const Table& table, const std::function<void()>& check, int argc,
          const char* const* argv);

}  // namespace stele::settings
