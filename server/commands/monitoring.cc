// INFO, TIME, MEMORY USAGE, SLOWLOG and LATENCY.
#include <string>

#include "server/commands/arguments.h"
#include "server/commands/info.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

constexpr int64_t kDefaultSlowlogCount = 10;

void time_command(Call& call) {
  const int64_t unix_us = call.engine.host().unix_us();
  call.reply.words({std::to_string(unix_us / 1'000'000), std::to_string(unix_us % 1'000'000)});
}

// Sizes are kept exactly, so SAMPLES is checked and has no effect.
void memory_usage(Call& call) {
  for (size_t i = 3; i < call.args.size(); i += 2) {
    if (!resp::is_word(call.args[i], "samples") || i + 1 == call.args.size()) {
      return call.reply.error("ERR syntax error");
    }
    const auto samples = resp::parse_integer(call.args[i + 1]);
    if (!samples) return call.reply.error("ERR value is not an integer or out of range");
    if (*samples < 0) return call.reply.error("ERR syntax error");
  }
  const Entry* entry = call.store.find(call.key(2), Lookup::kPeek);
  if (entry == nullptr) return call.reply.null();
  call.reply.integer(static_cast<int64_t>(Records::memory_bytes(*entry)));
}

// slowlog-max-len may have been lowered since the last entry.
Slowlog& trimmed_slowlog(Call& call) {
  call.engine.slowlog().trim(call.engine.config().slowlog_max_len);
  return call.engine.slowlog();
}

void slowlog_get(Call& call) {
  if (call.args.size() > 3) return fail_subcommand(call);
  const std::optional<int64_t> count =
      call.args.size() == 3 ? resp::parse_integer(call.args[2]) : kDefaultSlowlogCount;
  if (!count || *count < -1) {
    return call.reply.error("ERR count should be greater than or equal to -1");
  }
  trimmed_slowlog(call).write(call.reply, *count == -1 ? SIZE_MAX : static_cast<size_t>(*count));
}

void slowlog_reset(Call& call) {
  call.engine.slowlog().trim(0);
  call.reply.ok();
}

}  // namespace

void add_monitoring_commands(Registry& registry) {
  registry.add("info", [](Call& call) {
    call.reply.verbatim(info_text(call.engine, call.args.subspan(1)));
  });
  registry.add("time", time_command);
  registry.add("memory|usage", memory_usage);
  registry.add("slowlog|get", slowlog_get);
  registry.add("slowlog|len",
               [](Call& call) { call.reply.integer(std::ssize(trimmed_slowlog(call))); });
  registry.add("slowlog|reset", slowlog_reset);
  // As in Redis with its latency monitor and tracking off, nothing is ever recorded.
  registry.add("latency|histogram", [](Call& call) { call.reply.map(0); });
  registry.add("latency|latest", [](Call& call) { call.reply.array(0); });
  registry.add("latency|reset", [](Call& call) { call.reply.integer(0); });
}

}  // namespace stele::server
