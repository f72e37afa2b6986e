// INFO, TIME, LOLWUT and SLOWLOG.
#include <fmt/core.h>

#include <string>

#include "common/base/version.h"
#include "server/commands/admin/info.h"
#include "server/commands/admin/introspection.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

constexpr int64_t kDefaultSlowlogCount = 10;

void time_command(Call& call) {
  const int64_t unix_us = call.engine.host().unix_us();
  call.reply.words({std::to_string(unix_us / 1'000'000), std::to_string(unix_us % 1'000'000)});
}

// Redis draws a picture first for some versions.
void lolwut_command(Call& call) {
  int64_t version = 0;
  if (is_option(call, 1, "version", 1) && !read_integer(call, 2, version)) return;
  call.reply.verbatim(fmt::format("Redis ver. {}\n", kRedisVersion));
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
  registry.add("lolwut", lolwut_command);
  registry.add("slowlog|get", slowlog_get);
  registry.add("slowlog|len",
               [](Call& call) { call.reply.integer(std::ssize(trimmed_slowlog(call))); });
  registry.add("slowlog|reset", slowlog_reset);
  add_latency_commands(registry);
  add_memory_commands(registry);
}

}  // namespace stele::server
