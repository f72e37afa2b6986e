#include "common/commands/key_uses.h"

#include <algorithm>

#include "common/commands/by_name.h"

namespace stele::commands {
namespace {

constexpr uint16_t kReadOut = kKeyRead | kKeyAccess;
constexpr uint16_t kReadAndUpdated = kKeyChanged | kKeyAccess | kKeyUpdate;
constexpr uint16_t kTakenFrom = kKeyChanged | kKeyAccess | kKeyDelete;
constexpr uint16_t kAddedTo = kKeyChanged | kKeyInsert;
constexpr uint16_t kReplaced = kKeyOverwritten | kKeyUpdate;

struct KeyUseRow {
  std::string_view names;
  uint16_t first;
  uint16_t others = 0;  // zero: as the first
};

// A command that is not here has kReadOut if it is read-only, and otherwise kReadAndUpdated.
constexpr KeyUseRow kKeyUseRows[] = {
    {"exists hexists hlen hstrlen llen memory|usage object|encoding object|freq object|idletime "
     "object|refcount scard sismember strlen touch type watch xlen zcard",
     kKeyRead},
    {"xreadgroup", kReadOut},
    {"pfcount", kKeyChanged | kKeyAccess},
    {"bitfield set", kReadAndUpdated | kVariableUse},
    {"append hsetnx linsert lpush lpushx pfadd rpush rpushx sadd xgroup|create "
     "xgroup|createconsumer",
     kAddedTo},
    {"expire expireat geoadd hmset hset lset persist pexpire pexpireat setrange xack xadd xclaim "
     "xgroup|setid xsetid zadd",
     kKeyChanged | kKeyUpdate},
    {"hdel lrem ltrim srem xautoclaim xdel xgroup|delconsumer xgroup|destroy xtrim zrem "
     "zremrangebylex zremrangebyrank zremrangebyscore",
     kKeyChanged | kKeyDelete},
    {"blmpop blpop brpop bzmpop bzpopmax bzpopmin getdel lmpop lpop rpop spop zmpop zpopmax "
     "zpopmin",
     kTakenFrom},
    {"mset psetex restore restore-asking setex", kReplaced},
    {"msetnx setnx", kKeyOverwritten | kKeyInsert},
    {"del unlink", kKeyRemoved | kKeyDelete},
    {"spublish ssubscribe sunsubscribe", kNotKey},

    {"bitop geosearchstore sdiffstore sunionstore zdiffstore zinterstore zrangestore zunionstore",
     kReplaced, kReadOut},
    {"sinterstore", kKeyChanged | kKeyUpdate, kReadOut},
    {"pfmerge", kAddedTo | kKeyAccess, kReadOut},
    {"copy georadius georadiusbymember sort", kReadOut, kReplaced},
    {"blmove brpoplpush lmove rpoplpush smove", kTakenFrom, kAddedTo},
    {"rename", kTakenFrom, kReplaced},
    {"renamenx", kTakenFrom, kKeyOverwritten | kKeyInsert},
};

KeyUseRow key_use_row(const Command& command) {
  const KeyUseRow* found = row_for<kKeyUseRows>(command);
  KeyUseRow row = {command.name, command.has(kReadOnly) ? kReadOut : kReadAndUpdated};
  if (found != nullptr) row = *found;
  if (row.others == 0) row.others = row.first;
  return row;
}

// Whatever is malformed counts as a write.
bool bitfield_only_reads(resp::Args args) {
  size_t i = 2;
  while (i < args.size()) {
    if (resp::is_word(args[i], "get")) {
      i += 3;
    } else if (resp::is_word(args[i], "overflow")) {
      i += 2;
    } else {
      return false;
    }
  }
  return i == args.size();
}

bool set_returns_old_value(resp::Args args) {
  return std::ranges::any_of(args.subspan(std::min<size_t>(3, args.size())),
                             [](std::string_view word) { return resp::is_word(word, "get"); });
}

}  // namespace

std::vector<KeyRule> key_rules(const Command& command) {
  using Kind = KeyRule::Kind;
  const KeySpec& keys = command.keys;
  const KeyUseRow uses = key_use_row(command);
  std::vector<KeyRule> rules;
  const auto add_range = [&](uint16_t use, int first, int last) {
    rules.push_back({use, Kind::kRange, first, {}, last < 0 ? last : last - first, keys.step});
  };
  if (keys.first != keys.last && uses.first != uses.others) {
    add_range(uses.first, keys.first, keys.first);
    add_range(uses.others, keys.first + 1, keys.last);
  } else if (keys.first != 0) {
    add_range(uses.first, keys.first, keys.last);
  }
  if (keys.count_at != 0) rules.push_back({uses.others, Kind::kCounted, keys.count_at});

  // Options begin where the arguments that must be there end.
  const int fewest_words = -command.arity;
  switch (keys.keyword) {
    case KeyWord::kNone:
      break;
    case KeyWord::kStreams:
      // The shortest request ends with the keyword, a key and an id.
      rules.push_back({uses.others, Kind::kRange, fewest_words - 3, "STREAMS", -1, 1, 2});
      break;
    case KeyWord::kGeoStore:
      rules.push_back({uses.others, Kind::kRange, fewest_words, "STORE"});
      rules.push_back({uses.others, Kind::kRange, fewest_words, "STOREDIST"});
      break;
    case KeyWord::kSortPatterns:
    case KeyWord::kSortStore:
      rules.push_back({kReadOut});
      if (keys.keyword == KeyWord::kSortStore) rules.push_back({uses.others});
      break;
  }
  return rules;
}

uint16_t uses_of_key(const Command& command, resp::Args args, size_t nth) {
  const KeyUseRow row = key_use_row(command);
  if ((row.first & kVariableUse) == 0) return nth == 0 ? row.first : row.others;
  if (command.name == "set") return set_returns_old_value(args) ? kReadAndUpdated : kReplaced;
  return bitfield_only_reads(args) ? kReadOut : kReadAndUpdated;
}

}  // namespace stele::commands
