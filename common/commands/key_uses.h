// What a command does with each of its keys, in Redis's terms.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/commands/command.h"
#include "common/resp/text.h"

namespace stele::commands {

// A key has one of the first four, and any of the next four, which are what permissions go by.
enum KeyUse : uint16_t {
  kKeyRead = 1U << 0,
  kKeyChanged = 1U << 1,
  kKeyOverwritten = 1U << 2,
  kKeyRemoved = 1U << 3,
  kKeyAccess = 1U << 4,  // its data, beyond sizes and presence, reaches the client or another key
  kKeyUpdate = 1U << 5,
  kKeyInsert = 1U << 6,
  kKeyDelete = 1U << 7,
  kNotKey = 1U << 8,       // a shard channel
  kVariableUse = 1U << 9,  // the options may make it less
};

// Name i is that of bit i.
inline constexpr std::array<std::string_view, 10> kKeyUseNames = {
    "RO", "RW", "OW", "RM", "access", "update", "insert", "delete", "not_key", "variable_flags"};

// One of Redis's key specifications, by which a client can find some of a request's keys.
struct KeyRule {
  enum class Kind : uint8_t {
    kRange,    // keys from `start` on
    kCounted,  // a number at `start`, and then so many keys
    kUnknown,  // only the server can tell
  };

  uint16_t uses;
  Kind kind = Kind::kUnknown;
  int start = 0;
  std::string_view keyword = {};  // if any, the keys follow it, and it is sought from `start` on
  // Of a range. The last key is counted from the first or, if negative, from the request's end.
  int last = 0;
  int step = 1;
  int limit = 0;  // 2: only the first half of the range
};

std::vector<KeyRule> key_rules(const Command& command);

// The uses of the key that find_keys() gives as the request's `nth`, from zero.
uint16_t uses_of_key(const Command& command, resp::Args args, size_t nth);

}  // namespace stele::commands
