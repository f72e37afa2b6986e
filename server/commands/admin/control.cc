// Commands that pause, watch or stop the server, and those about replicas and clusters that it does
// not have.
#include "common/base/log.h"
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

void shutdown_command(Call& call) {
  const resp::Args words = call.args.subspan(1);
  const auto count = [words](std::string_view option) {
    return std::ranges::count_if(
        words, [option](std::string_view word) { return resp::is_word(word, option); });
  };
  const auto save = count("save");
  const auto no_save = count("nosave");
  const auto force = count("force");
  const auto abort = count("abort");
  const auto others = save + no_save + force + count("now");
  if (abort + others != std::ssize(words) || (abort > 0 && others > 0) ||
      (save > 0 && no_save > 0)) {
    return call.reply.error(errors::kSyntax);
  }
  if (abort > 0) return call.reply.error("ERR No shutdown in progress.");
  if (call.engine.in_script() && no_save == 0)
    return call.reply.error(call.engine.gate().busy_error());
  if (save > 0 && force == 0) {
    log::warning("refused SHUTDOWN SAVE: Stele has no persistence, so the data would be lost");
    return call.reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
  }
  log::info("{} has sent SHUTDOWN", call.client.identity.address);
  call.client.close(Client::Close::kAfterReplies);
  call.engine.host().shut_down();
}

void role_command(Call& call) {
  call.reply.array(3);
  call.reply.bulk("master");
  call.reply.integer(0);
  call.reply.array(0);
}

// No replica will ever answer, but the caller has asked to wait that long for one.
void wait_command(Call& call) {
  int64_t replicas = 0;
  int64_t timeout_ms = 0;
  if (!read_integer(call, 1, replicas) || !read_whole_timeout_ms(call, 2, timeout_ms)) return;
  if (replicas <= 0 || call.nested) return call.reply.integer(0);
  call.engine.block(call, call.args.first(0), Type::kString, timeout_ms);
}

}  // namespace

void add_control_commands(Registry& registry) {
  registry.add("client|pause", client_pause);
  registry.add("client|unpause", client_unpause);
  registry.add("monitor", monitor_command);
  registry.add("shutdown", shutdown_command);
  registry.add("role", role_command);
  registry.add("wait", wait_command);
  for (const commands::Command& command : commands::all_commands()) {
    if (command.group != "cluster") continue;
    registry.add(command.name, [](Call& call) { call.reply.error(connection::kNoClusterError); });
  }
}

}  // namespace stele::server
