// DUMP and RESTORE.
#include <algorithm>
#include <string>

#include "server/codec/payload.h"
#include "server/codec/read_value.h"
#include "server/codec/write_value.h"
#include "server/commands/arguments.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

struct RestoreOptions {
  bool replace = false;
  bool absolute_ttl = false;
  Usage usage;
};

void dump_command(Call& call) {
  const Entry* entry = call.store.find(call.key(1), Lookup::kRead);
  if (entry == nullptr) return call.reply.null();
  std::string payload;
  rdb::Encoder output(payload);
  output.byte(static_cast<uint8_t>(rdb::form_of(*entry)));
  rdb::write_value(*entry, call.store.records().arena(), output);
  rdb::append_footer(payload);
  call.reply.bulk(payload);
}

bool read_restore_options(Call& call, RestoreOptions& options) {
  Usage& usage = options.usage;
  for (size_t i = 4; i < call.args.size(); ++i) {
    int64_t number = 0;
    if (is_option(call, i, "replace")) {
      options.replace = true;
    } else if (is_option(call, i, "absttl")) {
      options.absolute_ttl = true;
    } else if (is_option(call, i, "idletime", 1) && !usage.frequency) {
      if (!read_integer(call, ++i, number)) return false;
      if (number < 0) return fail(call, "ERR Invalid IDLETIME value, must be >= 0");
      usage.idle_seconds = static_cast<uint64_t>(number);
    } else if (is_option(call, i, "freq", 1) && !usage.idle_seconds) {
      if (!read_integer(call, ++i, number)) return false;
      if (number < 0 || number > UINT8_MAX) {
        return fail(call, "ERR Invalid FREQ value, must be >= 0 and <= 255");
      }
      usage.frequency = static_cast<uint8_t>(number);
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  return true;
}

// A command may overshoot maxmemory, and one string does so by up to proto-max-bulk-len. A payload
// can expand far more than that, so a value that exceeds both is refused while it is being built.
rdb::Limits restore_limits(const Call& call) {
  const uint64_t string_bytes = max_string_bytes(call);
  const uint64_t maxmemory = call.engine.config().memory.maxmemory;
  return {string_bytes, maxmemory == 0 ? UINT64_MAX : std::max(maxmemory, string_bytes)};
}

bool read_restored_value(Call& call, std::string& scratch, rdb::Value& value) {
  const auto body = rdb::body_of(call.args[3]);
  if (!body) return fail(call, "ERR DUMP payload version or checksum are wrong");
  try {
    rdb::Decoder input(*body, restore_limits(call));
    const rdb::Form form{input.byte()};
    value = rdb::read_value(form, input, scratch);
    return true;
  } catch (const rdb::DecodeError& error) {
    if (error.kind() == rdb::DecodeError::Kind::kLongString) {
      return fail(call, "ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    }
    if (error.kind() == rdb::DecodeError::Kind::kLargeValue) {
      return fail(call, "OOM the restored value would be larger than 'maxmemory'.");
    }
    return fail(call, "ERR Bad data format");
  }
}

// As in Redis, a time that overflows has passed.
int64_t restored_expiry_ms(int64_t ttl, bool absolute, int64_t now_ms) {
  if (ttl == 0) return kNoExpiry;
  return absolute ? ttl : checked_sum(ttl, now_ms).value_or(now_ms);
}

void restore_command(Call& call) {
  const Key key = call.key(1);
  RestoreOptions options;
  if (!read_restore_options(call, options)) return;
  if (!options.replace && call.store.find(key, Lookup::kWrite) != nullptr) {
    return call.reply.error("BUSYKEY Target key name already exists.");
  }
  int64_t ttl = 0;
  if (!read_integer(call, 2, ttl)) return;
  if (ttl < 0) return call.reply.error("ERR Invalid TTL value, must be >= 0");
  std::string scratch;
  rdb::Value value{};
  if (!read_restored_value(call, scratch, value)) return;

  // What comes is a new key, which inherits no record of use.
  const bool replaced = options.replace && call.store.erase(key);
  const int64_t at_ms = restored_expiry_ms(ttl, options.absolute_ttl, call.store.now_ms());
  if (at_ms != kNoExpiry && call.store.is_past(at_ms)) {
    if (replaced) call.notify(Event::kGeneric, "del", key);
    return call.reply.ok();
  }
  if (value.type == Type::kString) {
    call.store.set(key, value.text, at_ms);
  } else {
    call.store.set(key, value.type, std::move(value.object), at_ms);
  }
  call.store.set_usage(key, options.usage);
  call.notify(Event::kGeneric, "restore", key);
  call.reply.ok();
}

}  // namespace

void add_dump_commands(Registry& registry) {
  registry.add("dump", dump_command);
  registry.add("restore", restore_command);
  registry.add("restore-asking", restore_command);
}

}  // namespace stele::server
