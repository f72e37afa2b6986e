// The EXPIRE and TTL families.
#include <algorithm>
#include <string>

#include "common/connection/words.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"

namespace stele::server {
namespace {

enum class TimeOrigin : uint8_t { kNow, kEpoch };

struct ExpireConditions {
  bool none_yet = false;  // NX
  bool has_one = false;   // XX
  bool later = false;     // GT
  bool sooner = false;    // LT

  // A key with no expiry counts as expiring later than any time.
  bool allow(const Entry& entry, int64_t at_ms) const {
    if (!entry.expires()) return !has_one && !later;
    return !none_yet && (!later || at_ms > entry.expires_at_ms()) &&
           (!sooner || at_ms < entry.expires_at_ms());
  }
};

bool read_expire_conditions(Call& call, ExpireConditions& conditions) {
  for (const std::string_view word : call.args.subspan(3)) {
    if (resp::is_word(word, "nx")) {
      conditions.none_yet = true;
    } else if (resp::is_word(word, "xx")) {
      conditions.has_one = true;
    } else if (resp::is_word(word, "gt")) {
      conditions.later = true;
    } else if (resp::is_word(word, "lt")) {
      conditions.sooner = true;
    } else {
      const std::string_view shown = connection::quotable(word);
      return fail(call, "ERR Unsupported option " +
                            std::string(shown.substr(0, shown.find_last_not_of("\r\n") + 1)));
    }
  }
  if (conditions.none_yet && (conditions.has_one || conditions.later || conditions.sooner)) {
    return fail(call, "ERR NX and XX, GT or LT options at the same time are not compatible");
  }
  return !conditions.later || !conditions.sooner ||
         fail(call, "ERR GT and LT options at the same time are not compatible");
}

template <int64_t kUnitMs, TimeOrigin kOrigin>
void expire_command(Call& call) {
  ExpireConditions conditions;
  int64_t at_ms = 0;
  if (!read_expire_conditions(call, conditions) || !read_integer(call, 2, at_ms)) return;
  const int64_t now_ms = call.store.now_ms();
  if (__builtin_mul_overflow(at_ms, kUnitMs, &at_ms) ||
      __builtin_add_overflow(at_ms, kOrigin == TimeOrigin::kNow ? now_ms : 0, &at_ms)) {
    fail_expire_time(call);
    return;
  }
  const Entry* entry = call.store.find(call.key(1), Lookup::kWrite);
  if (entry == nullptr || !conditions.allow(*entry, at_ms)) return call.reply.integer(0);
  if (call.store.is_past(at_ms)) {
    delete_key(call, call.key(1));
  } else {
    // A primary's time before 1970 must not become "never".
    call.store.set_expiry(call.key(1), std::max<int64_t>(at_ms, 0));
    call.notify(Event::kGeneric, "expire", call.key(1));
  }
  call.reply.integer(1);
}

template <int64_t kUnitMs, TimeOrigin kOrigin>
void ttl_command(Call& call) {
  const Entry* entry = call.store.find(call.key(1), Lookup::kInspect);
  if (entry == nullptr) return call.reply.integer(-2);
  if (!entry->expires()) return call.reply.integer(-1);
  const uint64_t ms =
      entry->expires_at_ms() - (kOrigin == TimeOrigin::kNow ? call.store.now_ms() : 0);
  write_count(call, (ms + kUnitMs / 2) / kUnitMs);
}

void persist_command(Call& call) {
  const Entry* entry = call.store.find(call.key(1), Lookup::kWrite);
  if (entry == nullptr || !entry->expires()) return call.reply.integer(0);
  call.store.set_expiry(call.key(1), kNoExpiry);
  call.notify(Event::kGeneric, "persist", call.key(1));
  call.reply.integer(1);
}

}  // namespace

void add_expiry_commands(Registry& registry) {
  registry.add("expire", expire_command<1000, TimeOrigin::kNow>);
  registry.add("pexpire", expire_command<1, TimeOrigin::kNow>);
  registry.add("expireat", expire_command<1000, TimeOrigin::kEpoch>);
  registry.add("pexpireat", expire_command<1, TimeOrigin::kEpoch>);
  registry.add("ttl", ttl_command<1000, TimeOrigin::kNow>);
  registry.add("pttl", ttl_command<1, TimeOrigin::kNow>);
  registry.add("expiretime", ttl_command<1000, TimeOrigin::kEpoch>);
  registry.add("pexpiretime", ttl_command<1, TimeOrigin::kEpoch>);
  registry.add("persist", persist_command);
}

}  // namespace stele::server
