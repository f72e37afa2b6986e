#include "server/commands/scripts/script_client.h"

#include <fmt/core.h>

namespace stele::server {

ScriptClient::ScriptClient(const Call& call, const Script& script)
    : engine_(call.engine),
      read_only_(call.command.has(commands::kReadOnly) || script.flags.no_writes),
      allow_oom_(script.flags.allow_oom) {
  identity.db = call.db();
  identity.address = "?:0";
  identity.user = call.client.identity.user;
  proxy_user = call.client.proxy_user;
  using Task = ScriptGate::Task;
  const Task::Kind kind = script.kind == ScriptKind::kScript ? Task::kScript : Task::kFunction;
  engine_.gate().begin(call.client, {kind, script.name, call.args, engine_.now_ns()});
}

std::string_view ScriptClient::call(resp::Args request, resp::Protocol protocol) {
  identity.protocol = protocol;
  output_.clear();
  const commands::Resolution resolved = commands::resolve(request);
  const std::string error = refusal(resolved, request);
  if (error.empty()) {
    if (resolved.command->has(commands::kWrite)) engine_.gate().note_write();
    engine_.run_nested(*this, *resolved.command, request);
  } else {
    engine_.count_refusal(resolved.command, error);
    writer().error(error);
  }
  std::string_view reply;
  output_.front({&reply, 1}, output_.size());
  if (reply.size() == output_.size()) return reply;
  // The pieces are mostly references to stored values, so only joining them would take the memory.
  if (output_.size() > engine_.config().script_max_memory) {
    constexpr std::string_view kTooLarge = "-ERR the reply is larger than script-max-memory\r\n";
    engine_.count_refusal(nullptr, kTooLarge.substr(1));
    return kTooLarge;
  }
  return joined_output_ = output_.take_string();
}

bool ScriptClient::may_send(const commands::Command& command, resp::Args request) const {
  return all_users([&](const acl::User& user) { return !acl::authorize(user, command, request); });
}

std::string ScriptClient::refusal(commands::Resolution resolved, resp::Args request) {
  if (resolved.command == nullptr) return "ERR Unknown Redis command called from script";
  if (!resolved.runnable) return "ERR Wrong number of args calling Redis command from script";
  const commands::Command& command = *resolved.command;
  if (command.has(commands::kNoScript)) return "ERR This Redis command is not allowed from script";
  if (std::string error = engine_.admission().acl_error(*this, command, request,
                                                        acl::Context::kScript, engine_.now_ns());
      !error.empty()) {
    return error;
  }
  if (read_only_ && command.has(commands::kWrite | commands::kMayReplicate)) {
    return "ERR Write commands are not allowed from read-only scripts.";
  }
  if (const std::string_view error = engine_.admission().write_error();
      !error.empty() && command.has(commands::kWrite)) {
    return std::string(error);
  }
  // Once it has written it goes on, or it would be left half done.
  if (engine_.admission().out_of_memory() && command.has(commands::kDenyOom) &&
      !engine_.gate().has_written() && !allow_oom_) {
    return std::string(kOutOfMemoryError);
  }
  const commands::Route route = command.routing.route;
  if (route == commands::Route::kAllShards || route == commands::Route::kScan) {
    return other_shards_error(command, request);
  }
  return engine_.admission().foreign_key_error(command, request);
}

// A proxy would ask every shard, and a script cannot.
std::string ScriptClient::other_shards_error(const commands::Command& command, resp::Args request) {
  const protocol::SlotSet& slots = engine_.config().slots;
  if (slots.all()) return {};
  std::optional<std::string_view> pattern;
  if (command.name == "keys") pattern = request[1];
  for (size_t i = 2; command.name == "scan" && i + 1 < request.size(); i += 2) {
    if (resp::is_word(request[i], "match")) pattern = request[i + 1];
  }
  const std::optional<uint16_t> slot = pattern ? protocol::slot_of_pattern(*pattern) : std::nullopt;
  if (slot && slots.test(*slot)) return {};
  if (slot) {
    return fmt::format("ERR the pattern's keys are in slot {}, and this server owns only slots {}",
                       *slot, protocol::format_slots(slots));
  }
  const bool takes_pattern = command.name == "keys" || command.name == "scan";
  return fmt::format(
      "ERR '{}' in a script would see only one shard, with slots {}{}", command.name,
      protocol::format_slots(slots),
      takes_pattern ? "; give a pattern with a {hash tag} before its first wildcard" : "");
}

}  // namespace stele::server
