#include "server/replication/translation.h"

#include <algorithm>
#include <optional>

#include "common/commands/table.h"

namespace stele::server {
namespace {

using Commands = std::vector<Words>;

bool is_any_word(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::any_of(choices, [word](auto choice) { return resp::is_word(word, choice); });
}

Words joined(Words start, resp::Args rest) {
  start.insert(start.end(), rest.begin(), rest.end());
  return start;
}

Words set_without_comparison(resp::Args args) {
  Words words = joined({}, args.first(3));
  for (size_t i = 3; i < args.size(); ++i) {
    is_any_word(args[i], {"ifeq", "ifne", "ifdeq", "ifdne"}) ? void(++i) : words.push_back(args[i]);
  }
  return words;
}

// MSETEX count key value... [NX|XX] [PXAT time|KEEPTTL]
std::optional<Commands> sets_of_msetex(resp::Args args) {
  const int64_t keys = resp::parse_integer(args[1]).value_or(0);
  if (keys <= 0 || keys > std::ssize(args) / 2 - 1) return std::nullopt;
  Words options = joined({}, args.subspan(2 + 2 * keys));
  std::erase_if(options, [](std::string_view word) { return is_any_word(word, {"nx", "xx"}); });
  Commands sets;
  for (int64_t i = 1; i <= keys; ++i)
    sets.push_back(joined({"SET", args[2 * i], args[2 * i + 1]}, options));
  return sets;
}

// NAME key [option...] LABEL count item..., where all the options are harmless.
std::optional<Commands> with_plain_list(std::string_view name, resp::Args args,
                                        std::string_view label,
                                        std::initializer_list<std::string_view> harmless) {
  size_t i = 2;
  while (i < args.size() && is_any_word(args[i], harmless)) ++i;
  if (i + 2 >= args.size() || !resp::is_word(args[i], label)) return std::nullopt;
  return Commands{joined({name, args[1]}, args.subspan(i + 2))};
}

// Of XADD and XTRIM. A primary makes `~` exact and leaves its LIMIT, which then means nothing.
Words with_plain_trimming(resp::Args args) {
  Words words = joined({}, args.first(2));
  size_t i = 2;
  for (; i + 1 < args.size(); ++i) {
    if (is_any_word(args[i], {"maxlen", "minid"})) {
      const size_t count = is_any_word(args[i + 1], {"=", "~"}) && i + 2 < args.size() ? 3 : 2;
      words = joined(std::move(words), args.subspan(i, count));
      i += count - 1;
    } else if (is_any_word(args[i], {"limit", "idmpauto"})) {
      ++i;
    } else if (resp::is_word(args[i], "idmp") && i + 2 < args.size()) {
      i += 2;
    } else if (!is_any_word(args[i], {"keepref", "nomkstream"})) {
      break;
    } else if (resp::is_word(args[i], "nomkstream")) {
      words.push_back(args[i]);
    }
  }
  if (i + 1 == args.size() && resp::is_word(args[i], "keepref")) ++i;
  return joined(std::move(words), args.subspan(i));
}

std::optional<Commands> in_words_of_7_0(resp::Args args) {
  if (args.size() < 3) return std::nullopt;
  const auto is = [name = args[0]](std::string_view word) { return resp::is_word(name, word); };
  if (is("set")) return Commands{set_without_comparison(args)};
  if (is("delifeq") || is("delex")) return Commands{{"DEL", args[1]}};
  if (is("msetnx")) return Commands{joined({"MSET"}, args.subspan(1))};
  if (is("msetex")) return sets_of_msetex(args);
  if (is("hsetex"))
    return with_plain_list("HSET", args, "fields", {"keepttl", "fnx", "fxx", "nx", "xx"});
  if (is("hgetdel")) return with_plain_list("HDEL", args, "fields", {});
  if (is("xdelex")) return with_plain_list("XDEL", args, "ids", {"keepref"});
  if (is("xadd") || is("xtrim")) return Commands{with_plain_trimming(args)};
  // They concern only XADD's IDMP option.
  if (is("xcfgset") || is("xidmprecord")) return Commands{};
  return std::nullopt;
}

// Leaves nothing if it is all for other shards.
void keep_own_part(Words& words, const protocol::SlotSet& slots) {
  const auto is_own = [&](std::string_view key) { return slots[protocol::slot_of(key)]; };
  const auto [command, runnable] = commands::resolve(words);
  if (!runnable) return;
  // Every shard has all the subscribers, and they must hear it once.
  if (command->has(commands::kPubSub)) {
    if (!slots[0]) words.clear();
    return;
  }
  std::vector<size_t> keys;
  commands::find_keys(*command, words, keys);
  if (keys.empty()) return;
  if (std::ranges::none_of(keys, [&](size_t at) { return is_own(words[at]); }))
    return words.clear();
  if (command->routing.merge == commands::Merge::kNone || command->keys.step == 0 ||
      (words.size() - 1) % command->keys.step != 0)
    return;
  Words own = {words[0]};
  for (const size_t at : keys) {
    if (is_own(words[at]))
      own = joined(std::move(own), resp::Args(words).subspan(at, command->keys.step));
  }
  words = std::move(own);
}

}  // namespace

std::vector<Words> translate(resp::Args args, const protocol::SlotSet& slots) {
  std::optional<Commands> commands = in_words_of_7_0(args);
  if (!commands) commands.emplace().push_back(joined({}, args));
  if (!slots.all()) {
    for (Words& words : *commands) keep_own_part(words, slots);
    std::erase(*commands, Words());
  }
  return std::move(*commands);
}

}  // namespace stele::server
