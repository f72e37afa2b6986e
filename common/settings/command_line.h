#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/settings/file.h"
#include "common/settings/table.h"

namespace stele::settings {

struct Program {
  std::string_view name;
  std::string_view summary;
};

struct CommandLine {
  std::string config_file;
  bool print_config = false;
  std::vector<Directive> directives;
};

// Empty once --help or --version has been answered. Throws Error.
std::optional<CommandLine> parse_command_line(const Program& program, const Table& table, int argc,
                                              const char* const* argv);

}  // namespace stele::settings
