// The syntax of each command's arguments, as the tree that COMMAND DOCS gives. It only describes:
// handlers read their own arguments.
//
// syntax_table.cc writes a tree down as follows.
//
//   name:type    A value. The types are key, int, real, time, pattern and string. Without one,
//                `key` and `pattern` are just that, and any other is a string.
//   TOKEN        A word with no small letter. If a name or a ( follows, it introduces that.
//   (a b)        A block.
//   (a|b c)      One of several, each of which is a block if it has several parts.
//   [a]          Optional. With several parts or choices, the brackets serve as ( and ) too.
//   a...         Repeated. After a ] the token is repeated with it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/commands/command.h"

namespace stele::server {

struct ArgumentSyntax {
  std::string name;
  std::string_view type;  // as COMMAND DOCS names it
  std::string_view token;
  bool optional = false;
  bool multiple = false;
  bool multiple_token = false;
  std::vector<ArgumentSyntax> parts;  // of a "block" or a "oneof"
};

// Empty if the command takes no arguments, or only those of a subcommand.
std::string_view syntax_of(const commands::Command& command);

// `text` is well formed, and outlives the result.
std::vector<ArgumentSyntax> parse_syntax(std::string_view text);

}  // namespace stele::server
