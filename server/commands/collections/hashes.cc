// Commands on hashes. HSCAN and HRANDFIELD are with their kin.
#include <algorithm>
#include <cmath>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"
#include "server/types/digits.h"
#include "server/types/hash.h"

namespace stele::server {
namespace {

// Nothing if the command has been answered with an error.
std::optional<size_t> store_hash_fields(Call& call) {
  if (call.args.size() % 2 != 0) {
    fail_arity(call);
    return std::nullopt;
  }
  if (!find_to_write<Hash>(call)) return std::nullopt;
  size_t added = 0;
  {
    auto hash = call.store.edit<Hash>(call.key(1), call.args);
    for (size_t i = 2; i < call.args.size(); i += 2) {
      added += hash->set(call.args[i], call.args[i + 1]) ? 1 : 0;
      hash.supplied(call.args[i].size() + call.args[i + 1].size());
    }
  }
  call.notify(Event::kHash, "hset", call.key(1));
  return added;
}

void hset_command(Call& call) {
  if (const auto added = store_hash_fields(call)) write_count(call, *added);
}

void hmset_command(Call& call) {
  if (store_hash_fields(call)) call.reply.ok();
}

void hsetnx_command(Call& call) {
  const auto hash = find_to_write<Hash>(call);
  if (!hash) return;
  if (hash->find(call.args[2])) return call.reply.integer(0);
  call.store.edit<Hash>(call.key(1), call.args)->set(call.args[2], call.args[3]);
  call.notify(Event::kHash, "hset", call.key(1));
  call.reply.integer(1);
}

void hdel_command(Call& call) {
  const auto held = find_to_write<Hash>(call);
  if (!held) return;
  const resp::Args names = call.args.subspan(2);
  const auto is_held = [&](std::string_view name) { return held->find(name).has_value(); };
  if (std::ranges::none_of(names, is_held)) return call.reply.integer(0);
  size_t erased = 0;
  {
    const auto hash = call.store.edit<Hash>(call.key(1), call.args);
    for (const std::string_view name : names) erased += hash->erase(name) ? 1 : 0;
  }
  call.notify_taken(Event::kHash, "hdel", call.key(1));
  write_count(call, erased);
}

void hincrby_command(Call& call) {
  int64_t increment = 0;
  if (!read_integer(call, 3, increment)) return;
  const auto hash = find_to_write<Hash>(call);
  if (!hash) return;
  const auto value = resp::parse_integer(hash->find(call.args[2]).value_or("0"));
  if (!value) return call.reply.error("ERR hash value is not an integer");
  const auto sum = checked_sum(*value, increment);
  if (!sum) return call.reply.error(errors::kOverflow);
  call.store.edit<Hash>(call.key(1), call.args)->set(call.args[2], Digits(*sum).view());
  call.notify(Event::kHash, "hincrby", call.key(1));
  call.reply.integer(*sum);
}

void hincrbyfloat_command(Call& call) {
  const auto increment = parse_long_real(call.args[3]);
  if (!increment) return call.reply.error(errors::kNotFloat);
  if (!std::isfinite(*increment)) return call.reply.error("ERR value is NaN or Infinity");
  const auto hash = find_to_write<Hash>(call);
  if (!hash) return;
  const auto value = parse_long_real(hash->find(call.args[2]).value_or("0"));
  if (!value) return call.reply.error("ERR hash value is not a float");
  if (!std::isfinite(*value + *increment)) return call.reply.error(errors::kNotFinite);
  const std::string sum = format_long_real(*value + *increment);
  // Processors differ in their long doubles.
  call.store.edit<Hash>(call.key(1), {"HSET", call.args[1], call.args[2], sum})
      ->set(call.args[2], sum);
  call.notify(Event::kHash, "hincrbyfloat", call.key(1));
  call.reply.bulk(sum);
}

void write_hash_value(Call& call, const HashView& hash, std::string_view name) {
  const auto value = hash.find(name);
  value ? call.reply.bulk(*value) : call.reply.null();
}

void hget_command(Call& call) {
  if (const auto hash = find_to_read<Hash>(call)) write_hash_value(call, *hash, call.args[2]);
}

void hmget_command(Call& call) {
  const auto hash = find_to_read<Hash>(call);
  if (!hash) return;
  call.reply.array(call.args.size() - 2);
  for (const std::string_view name : call.args.subspan(2)) write_hash_value(call, *hash, name);
}

void hexists_command(Call& call) {
  if (const auto hash = find_to_read<Hash>(call)) {
    call.reply.integer(hash->find(call.args[2]) ? 1 : 0);
  }
}

void hstrlen_command(Call& call) {
  if (const auto hash = find_to_read<Hash>(call)) {
    write_count(call, hash->find(call.args[2]).value_or("").size());
  }
}

void hlen_command(Call& call) {
  if (const auto hash = find_to_read<Hash>(call)) write_count(call, hash->size());
}

void write_whole_hash(Call& call, bool names, bool values) {
  const auto hash = find_to_read<Hash>(call);
  if (!hash) return;
  if (names && values) {
    call.reply.map(hash->size());
  } else {
    call.reply.array(hash->size());
  }
  scan_all(*hash, [&](Field field) {
    if (names) call.reply.bulk(field.name);
    if (values) call.reply.bulk(field.value);
  });
}

}  // namespace

void add_hash_commands(Registry& registry) {
  registry.add("hset", hset_command);
  registry.add("hmset", hmset_command);
  registry.add("hsetnx", hsetnx_command);
  registry.add("hdel", hdel_command);
  registry.add("hincrby", hincrby_command);
  registry.add("hincrbyfloat", hincrbyfloat_command);
  registry.add("hget", hget_command);
  registry.add("hmget", hmget_command);
  registry.add("hexists", hexists_command);
  registry.add("hstrlen", hstrlen_command);
  registry.add("hlen", hlen_command);
  registry.add("hkeys", [](Call& call) { write_whole_hash(call, true, false); });
  registry.add("hvals", [](Call& call) { write_whole_hash(call, false, true); });
  registry.add("hgetall", [](Call& call) { write_whole_hash(call, true, true); });
}

}  // namespace stele::server
