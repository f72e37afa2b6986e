// Commands that pause or watch the server or wait for its replicas, and the refusal of those that
// belong to Redis Cluster.
#include "common/connection/handshake.h"
#include "server/commands/arguments.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// About thirty years, so that no sum of times overflows.
constexpr int64_t kLongestPauseMs = int64_t{1} << 40;

bool read_whole_timeout_ms(Call& call, size_t position, int64_t& timeout_ms) {
  const std::optional<int64_t> given = resp::parse_integer(call.args[position]);
  if (!given) return fail(call, "ERR timeout is not an integer or out of range");
  if (*given < 0) return fail(call, "ERR timeout is negative");
  if (*given > INT64_MAX - call.engine.unix_ms()) return fail(call, "ERR timeout is out of range");
  timeout_ms = *given;
  return true;
}

void client_pause(Call& call) {
  if (call.args.size() > 4) return fail_subcommand(call);
  const bool only_writes = is_option(call, 3, "write");
  if (call.args.size() == 4 && !only_writes && !is_option(call, 3, "all")) {
    return call.reply.error("ERR CLIENT PAUSE mode must be WRITE or ALL");
  }
  int64_t timeout_ms = 0;
  if (!read_whole_timeout_ms(call, 2, timeout_ms)) return;
  Pause& pause = call.engine.pause();
  pause.request(only_writes ? Pause::Level::kWrites : Pause::Level::kAll,
                std::min(timeout_ms, kLongestPauseMs) * kMillisecond);
  pause.await_proxies(call.client);
  call.reply.ok();
}

void client_unpause(Call& call) {
  call.engine.pause().end();
  call.store.keep_expired(false);
  call.reply.ok();
}

void monitor_command(Call& call) {
  if (call.nested) return call.reply.error("ERR MONITOR isn't allowed for DENY BLOCKING client");
  // As in Redis, a second MONITOR gets no reply.
  if (!call.client.monitoring) call.reply.ok();
  call.engine.monitors().add(call.client);
}

// Outside a cluster no replica will ever answer, but the caller has asked to wait all the same.
void wait_command(Call& call) {
  if (call.store.follows_primary()) {
    return call.reply.error(
        "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if "
        "a replica is configured to be writable (which is not the default) writes to replicas are "
        "just local and are not propagated.");
  }
  int64_t replicas = 0;
  int64_t timeout_ms = 0;
  if (!read_integer(call, 1, replicas) || !read_whole_timeout_ms(call, 2, timeout_ms)) return;
  const int64_t present = call.engine.replicas();
  if (replicas <= present || call.nested) return call.reply.integer(present);
  call.engine.block(call, call.args.first(0), Type::kString, timeout_ms);
}

}  // namespace

void add_control_commands(Registry& registry) {
  registry.add("client|pause", client_pause);
  registry.add("client|unpause", client_unpause);
  registry.add("monitor", monitor_command);
  registry.add("wait", wait_command);
  for (const commands::Command& command : commands::all_commands()) {
    if (command.group != "cluster") continue;
    registry.add(command.name, [](Call& call) { call.reply.error(connection::kNoClusterError); });
  }
}

}  // namespace stele::server
