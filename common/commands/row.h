// A command as it is written down. table.cc turns the rows into the table while compiling.
#pragma once

#include "common/commands/command.h"

namespace stele::commands {

// Arity, flags and keys are those of Redis 7.0. Subcommands directly follow their command.
struct CommandRow {
  std::string_view name;
  int arity;
  uint32_t flags;
  KeySpec keys;
  std::string_view summary;
  // Blocking, read-only and pub/sub commands need not repeat here what their flags imply, nor
  // reads their route.
  Routing routing = {};
};

}  // namespace stele::commands
