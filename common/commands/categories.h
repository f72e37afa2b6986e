// Redis's ACL categories.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/commands/command.h"

namespace stele::commands {

// Without their "@", in Redis's order. Name i has bit i of a set.
inline constexpr std::array<std::string_view, 21> kCategoryNames = {
    "keyspace", "read",   "write",       "set",       "sortedset",  "list",        "hash",
    "string",   "bitmap", "hyperloglog", "geo",       "stream",     "pubsub",      "admin",
    "fast",     "slow",   "blocking",    "dangerous", "connection", "transaction", "scripting"};

using Categories = uint32_t;

// By a name in any letter case. Empty if there is no such category.
Categories find_category(std::string_view name);

Categories categories_of(const Command& command);

}  // namespace stele::commands
