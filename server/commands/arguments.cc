#include "server/commands/arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "server/commands/numbers.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// A century. Any deadline then fits in 64 bits of nanoseconds.
constexpr int64_t kLongestBlockMs = int64_t{100} * 365 * 24 * 3600 * 1000;

bool fail_naming_command(Call& call, std::string text) {
  return fail(call, text.append(" '").append(call.command.name).append("' command"));
}

}  // namespace

bool fail(Call& call, std::string_view error) {
  call.reply.error(error);
  return false;
}

void fail_arity(Call& call) { fail_naming_command(call, "ERR wrong number of arguments for"); }

void fail_subcommand(Call& call) {
  fail(call,
       fmt::format("ERR unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.",
                   call.args[1], resp::to_upper(commands::parent_of(call.command).name)));
}

bool fail_expire_time(Call& call) {
  return fail_naming_command(call, "ERR invalid expire time in");
}

bool read_integer(Call& call, size_t position, int64_t& value) {
  return read_at_least(call, position, INT64_MIN, errors::kNotInteger, value);
}

bool read_at_least(Call& call, size_t position, int64_t min, std::string_view error,
                   int64_t& value) {
  const auto parsed = resp::parse_integer(call.args[position]);
  if (!parsed || *parsed < min) return fail(call, error);
  value = *parsed;
  return true;
}

bool read_between(Call& call, size_t position, int64_t min, int64_t max, int64_t& value) {
  if (!read_integer(call, position, value)) return false;
  if (value >= min && value <= max) return true;
  return fail(call, "ERR value is out of range, value must between " + std::to_string(min) +
                        " and " + std::to_string(max));
}

bool read_timeout_ms(Call& call, size_t position, int64_t& timeout_ms) {
  const auto seconds = parse_long_real(call.args[position]);
  if (!seconds) return fail(call, "ERR timeout is not a float or out of range");
  const long double milliseconds = std::ceil(*seconds * 1000);
  // Redis converts to an integer first, which makes too large a timeout negative.
  if (milliseconds < 0 || milliseconds > INT64_MAX) return fail(call, "ERR timeout is negative");
  timeout_ms = std::min(static_cast<int64_t>(milliseconds), kLongestBlockMs);
  return true;
}

bool read_multi_pop(Call& call, size_t position, std::string_view first_side,
                    std::string_view second_side, MultiPop& pop) {
  int64_t key_count = 0;
  if (!read_at_least(call, position, 1, errors::kNoKeys, key_count)) return false;
  size_t next = position + 1 + static_cast<size_t>(key_count);
  pop.first_side = is_option(call, next, first_side);
  if (!pop.first_side && !is_option(call, next, second_side)) return fail(call, errors::kSyntax);
  pop.keys = call.args.subspan(position + 1, key_count);
  if (is_option(call, ++next, "count", 1)) {
    if (!read_at_least(call, next + 1, 1, "ERR count should be greater than 0", pop.count)) {
      return false;
    }
    next += 2;
  }
  return next == call.args.size() || fail(call, errors::kSyntax);
}

uint64_t max_string_bytes(const Call& call) {
  // A primary has judged that already.
  if (call.store.replaying()) return protocol::kMaxValueBytes;
  return call.engine.config().connections.proto_max_bulk_len;
}

std::optional<Key> find_key_to_pop(Call& call, resp::Args keys, Type type,
                                   std::optional<int64_t> timeout_ms) {
  for (const std::string_view name : keys) {
    const Key key{call.db(), name};
    const Entry* entry = nullptr;
    if (!find_typed(call, key, Lookup::kWrite, type, entry)) return std::nullopt;
    if (entry != nullptr) return key;
  }
  timeout_ms && !call.nested ? call.engine.block(call, keys, type, *timeout_ms)
                             : call.reply.null_array();
  return std::nullopt;
}

}  // namespace stele::server
