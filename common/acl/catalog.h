// The commands that rules can name: those of the table, under their own ids, and then those that
// Redis 7.0 has and Stele leaves out. So a rule such as "-debug" is taken, and is described as
// Redis would. It is constant, so any thread may read it.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string_view>

#include "common/commands/categories.h"

namespace stele::acl {

// By id. The last bit is no command's: only "+@all" sets it, so it tells how a set began.
using CommandSet = std::bitset<512>;

struct CatalogEntry {
  std::string_view name;  // "client|list" for a subcommand, which comes after its command
  commands::Categories categories;
  CommandSet family;  // itself and its subcommands
};

// By id.
std::span<const CatalogEntry> catalog();
// By a name in any letter case.
std::optional<size_t> find_in_catalog(std::string_view name);

struct Category {
  std::string_view name;
  CommandSet members;
  CommandSet reach;  // what a rule for it changes: the members, with their subcommands
};

// In Redis's order.
std::span<const Category> categories();
// By a name in any letter case. Null if there is none.
const Category* find_category(std::string_view name);

}  // namespace stele::acl
