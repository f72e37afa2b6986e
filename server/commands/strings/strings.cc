// Commands that read strings or replace them whole.
#include "common/base/ranks.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"

namespace stele::server {
namespace {

// What SET or GETEX is to do with the key's expiry. Those from kEx on take a time.
enum class ExpiryOption : uint8_t { kNone, kKeepTtl, kPersist, kEx, kPx, kExAt, kPxAt };

struct StringOptions {
  bool only_new = false;
  bool only_existing = false;
  bool get = false;
  ExpiryOption expiry = ExpiryOption::kNone;
  size_t time_at = 0;  // the position of the time; zero if there is none
};

ExpiryOption expiry_option_at(const Call& call, size_t position, bool for_set) {
  if (is_option(call, position, "ex", 1)) return ExpiryOption::kEx;
  if (is_option(call, position, "px", 1)) return ExpiryOption::kPx;
  if (is_option(call, position, "exat", 1)) return ExpiryOption::kExAt;
  if (is_option(call, position, "pxat", 1)) return ExpiryOption::kPxAt;
  if (for_set && is_option(call, position, "keepttl")) return ExpiryOption::kKeepTtl;
  if (!for_set && is_option(call, position, "persist")) return ExpiryOption::kPersist;
  return ExpiryOption::kNone;
}

// An option may be repeated, but not contradicted.
bool read_string_options(Call& call, bool for_set, StringOptions& options) {
  for (size_t i = for_set ? 3 : 2; i < call.args.size(); ++i) {
    if (const auto expiry = expiry_option_at(call, i, for_set); expiry != ExpiryOption::kNone) {
      if (options.expiry != ExpiryOption::kNone && options.expiry != expiry) {
        return fail(call, errors::kSyntax);
      }
      options.expiry = expiry;
      if (expiry >= ExpiryOption::kEx) options.time_at = ++i;
    } else if (for_set && is_option(call, i, "nx") && !options.only_existing) {
      options.only_new = true;
    } else if (for_set && is_option(call, i, "xx") && !options.only_new) {
      options.only_existing = true;
    } else if (for_set && is_option(call, i, "get")) {
      options.get = true;
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  return true;
}

bool read_string_expiry(Call& call, ExpiryOption option, size_t position, int64_t& at_ms) {
  int64_t time = 0;
  if (!read_integer(call, position, time)) return false;
  const bool in_seconds = option == ExpiryOption::kEx || option == ExpiryOption::kExAt;
  const bool relative = option == ExpiryOption::kEx || option == ExpiryOption::kPx;
  if (time <= 0 || __builtin_mul_overflow(time, in_seconds ? 1000 : 1, &at_ms) ||
      __builtin_add_overflow(at_ms, relative ? call.store.now_ms() : 0, &at_ms)) {
    return fail_expire_time(call);
  }
  return true;
}

void store_argument(Call& call, size_t position, int64_t expires_at_ms) {
  if (call.client.staged_value != nullptr) {
    call.store.set(call.key(1), std::move(call.client.staged_value), expires_at_ms);
  } else {
    call.store.set(call.key(1), call.args[position], expires_at_ms);
  }
  call.notify(Event::kString, "set", call.key(1));
  if (expires_at_ms != kNoExpiry && expires_at_ms != kKeepExpiry) {
    call.notify(Event::kGeneric, "expire", call.key(1));
  }
}

// Answers as GET does.
bool write_held_string(Call& call, const Entry*& entry) {
  if (!find_string(call, 1, Lookup::kRead, entry)) return false;
  entry != nullptr ? call.store.string(*entry).write(call.reply) : call.reply.null();
  return true;
}

void get_command(Call& call) {
  const Entry* entry = nullptr;
  write_held_string(call, entry);
}

void set_command(Call& call) {
  StringOptions options;
  if (call.args.size() > 3 && !read_string_options(call, true, options)) return;
  int64_t at_ms = options.expiry == ExpiryOption::kKeepTtl ? kKeepExpiry : kNoExpiry;
  if (options.time_at != 0 && !read_string_expiry(call, options.expiry, options.time_at, at_ms)) {
    return;
  }

  const Entry* old = nullptr;
  if (options.get) {
    if (!write_held_string(call, old)) return;
  } else if (options.only_new || options.only_existing) {
    old = call.store.find(call.key(1), Lookup::kWrite);
  }
  const bool refused = old != nullptr ? options.only_new : options.only_existing;
  if (!refused) store_argument(call, 2, at_ms);
  if (!options.get) refused ? call.reply.null() : call.reply.ok();
}

void set_expiring(Call& call, ExpiryOption option) {
  int64_t at_ms = 0;
  if (!read_string_expiry(call, option, 2, at_ms)) return;
  store_argument(call, 3, at_ms);
  call.reply.ok();
}

void getset_command(Call& call) {
  const Entry* entry = nullptr;
  if (write_held_string(call, entry)) store_argument(call, 2, kNoExpiry);
}

void getdel_command(Call& call) {
  const Entry* entry = nullptr;
  if (write_held_string(call, entry) && entry != nullptr) delete_key(call, call.key(1));
}

void getex_command(Call& call) {
  StringOptions options;
  const Entry* entry = nullptr;
  if (!read_string_options(call, false, options)) return;
  if (!find_string(call, 1, Lookup::kRead, entry)) return;
  if (entry == nullptr) return call.reply.null();
  int64_t at_ms = kNoExpiry;
  if (options.time_at != 0 && !read_string_expiry(call, options.expiry, options.time_at, at_ms)) {
    return;
  }

  call.store.string(*entry).write(call.reply);
  if (at_ms != kNoExpiry && call.store.is_past(at_ms)) {
    delete_key(call, call.key(1));
  } else if (at_ms != kNoExpiry || (options.expiry == ExpiryOption::kPersist && entry->expires())) {
    call.store.set_expiry(call.key(1), at_ms);
    call.notify(Event::kGeneric, at_ms != kNoExpiry ? "expire" : "persist", call.key(1));
  }
}

void mget_command(Call& call) {
  call.reply.array(call.args.size() - 1);
  for (size_t i = 1; i < call.args.size(); ++i) {
    const Entry* entry = call.store.find(call.key(i), Lookup::kRead);
    if (entry != nullptr && entry->type() == Type::kString) {
      call.store.string(*entry).write(call.reply);
    } else {
      call.reply.null();
    }
  }
}

void store_argument_pairs(Call& call) {
  for (size_t i = 1; i < call.args.size(); i += 2) {
    call.store.set(call.key(i), call.args[i + 1]);
    call.notify(Event::kString, "set", call.key(i));
  }
}

void mset_command(Call& call) {
  if (call.args.size() % 2 == 0) return fail_arity(call);
  store_argument_pairs(call);
  call.reply.ok();
}

void msetnx_command(Call& call) {
  if (call.args.size() % 2 == 0) return fail_arity(call);
  for (size_t i = 1; i < call.args.size(); i += 2) {
    if (call.store.find(call.key(i), Lookup::kWrite) != nullptr) return call.reply.integer(0);
  }
  store_argument_pairs(call);
  call.reply.integer(1);
}

void strlen_command(Call& call) {
  const Entry* entry = nullptr;
  if (!find_string(call, 1, Lookup::kRead, entry)) return;
  write_count(call, entry != nullptr ? call.store.string(*entry).size() : 0);
}

void getrange_command(Call& call) {
  int64_t start = 0;
  int64_t stop = 0;
  const Entry* entry = nullptr;
  if (!read_integer(call, 2, start) || !read_integer(call, 3, stop)) return;
  if (!find_string(call, 1, Lookup::kRead, entry)) return;
  if (entry == nullptr) return call.reply.bulk("");
  const StringValue value = call.store.string(*entry);
  const Ranks range = Ranks::of_getrange(start, stop, value.size());
  value.write(call.reply, range.first, range.count);
}

}  // namespace

void add_string_commands(Registry& registry) {
  registry.add("get", get_command);
  registry.add("set", set_command);
  registry.add("setex", [](Call& call) { set_expiring(call, ExpiryOption::kEx); });
  registry.add("psetex", [](Call& call) { set_expiring(call, ExpiryOption::kPx); });
  registry.add("setnx", msetnx_command);
  registry.add("getset", getset_command);
  registry.add("getdel", getdel_command);
  registry.add("getex", getex_command);
  registry.add("mget", mget_command);
  registry.add("mset", mset_command);
  registry.add("msetnx", msetnx_command);
  registry.add("strlen", strlen_command);
  registry.add("getrange", getrange_command);
  registry.add("substr", getrange_command);
}

}  // namespace stele::server
