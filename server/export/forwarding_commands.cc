#include "server/export/forwarding_commands.h"

#include <algorithm>
#include <array>

#include "common/acl/authorize.h"
#include "common/connection/client_state.h"
#include "common/connection/words.h"
#include "common/protocol/databases.h"

namespace stele::server {
namespace {

// For what CLIENT LIST and MONITOR print.
std::string only_visible(std::string_view text) {
  std::string copy(text);
  std::erase_if(copy, [](char c) { return !connection::is_visible(c); });
  return copy;
}

bool may_send_script(const acl::User& user) {
  return std::ranges::any_of(std::array{"eval", "eval_ro"}, [&](std::string_view name) {
    return !acl::authorize(user, *commands::find_command(name), {&name, 1});
  });
}

}  // namespace

std::optional<Engine::Execution> ForwardingCommands::execute(resp::Args args) {
  struct Subcommand {
    std::string_view name;
    size_t min_args;
    void (ForwardingCommands::*run)(resp::Args);
    bool awaits_script = false;
    bool listens = false;  // so it is only for a primary
  };
  static constexpr Subcommand kSubcommands[] = {
      {"sync", 0, &ForwardingCommands::sync},
      {"adopt", 5, &ForwardingCommands::adopt},
      {"share", 2, &ForwardingCommands::share},
      {"refuse", 1, &ForwardingCommands::refuse},
      {"cache", 1, &ForwardingCommands::cache, true},
      {"mirror", 1, &ForwardingCommands::mirror, true, true},
      {"track", 1, &ForwardingCommands::track, true, true},
      {"caching", 1, &ForwardingCommands::caching},
      {"receive", 0, &ForwardingCommands::receive},
      {"from", 1, &ForwardingCommands::from},
      {"saw", 3, &ForwardingCommands::saw},
      {"as", 1, &ForwardingCommands::act_as},
      {"deny", 6, &ForwardingCommands::deny},
      {"expect", 1, &ForwardingCommands::expect},
      {"verify", 2, &ForwardingCommands::verify},
  };
  for (const Subcommand& subcommand : kSubcommands) {
    if (args.size() < 2 + subcommand.min_args || !resp::is_word(args[1], subcommand.name)) continue;
    if (subcommand.awaits_script && engine_.in_script() && !engine_.gate().admits(client_)) {
      return Engine::Execution::kDeferred;
    }
    if (subcommand.listens && engine_.shard_gate() != nullptr) {
      const auto verdict =
          engine_.ask_shard_gate(client_, *commands::find_command("monitor"), args.first(1));
      if (verdict == ShardGate::Verdict::kWait) return Engine::Execution::kDeferred;
      if (verdict != ShardGate::Verdict::kRun) return Engine::Execution::kDone;
    }
    (this->*subcommand.run)(args.subspan(2));
    return Engine::Execution::kDone;
  }
  return std::nullopt;
}

void ForwardingCommands::share(resp::Args args) {
  if (!select(args[0], args[1])) return;
  client_.multiplexed = true;
  client_.writer().ok();
}

void ForwardingCommands::adopt(resp::Args args) {
  if (!select(args[1], args[2])) return;
  const uint64_t id = resp::parse_integer(args[0]).value_or(0);
  if (id != client_.identity.id) engine_.tracking().set_reachable(client_, false);
  client_.identity.id = id;
  client_.identity.name = only_visible(args[3]);
  client_.identity.address = only_visible(args[4]);
  // An older proxy's last client may have logged in as another, with HELLO in a transaction.
  client_.identity.user = client_.proxy_user = client_.own_user();
}

void ForwardingCommands::sync(resp::Args /*args*/) {
  const connection::Identity& identity = client_.identity;
  // Any other connection may go back to its proxy's pool, and then stand for another client.
  engine_.tracking().set_reachable(client_, client_.subscribed() || client_.receiving);
  connection::write_client_state(client_.output(),
                                 {identity.db, identity.protocol, identity.name, client_.modes()});
}

void ForwardingCommands::refuse(resp::Args args) { engine_.reject(client_, args[0]); }

// As EVAL would leave it: among the first to make room.
void ForwardingCommands::cache(resp::Args args) {
  // The interpreter is busy, and so is this server to whoever asks for the script.
  const bool cached = !engine_.in_script() && may_send_script(*client_.own_user()) &&
                      engine_.scripts().load(args[0], /*wanted=*/false).script != nullptr;
  client_.writer().boolean(cached);
}

void ForwardingCommands::mirror(resp::Args args) {
  const commands::Resolution request = commands::resolve(args);
  const commands::Command* command = request.command;
  const auto allows = [&](const acl::User& user) { return !acl::authorize(user, *command, args); };
  if (request.runnable && (command->routing.has(commands::kListens) || command->name == "hello") &&
      client_.all_users(allows)) {
    engine_.run_unanswered(client_, *command, args);
  }
  sync({});
}

// The answer comes first, so that any invalidation of these keys comes after it.
void ForwardingCommands::track(resp::Args args) {
  sync({});
  if (!client_.tracking.on) return;
  for (const std::string_view key : args) engine_.tracking().remember(client_, key);
}

void ForwardingCommands::caching(resp::Args args) {
  client_.tracking.caching = client_.tracking.on && args[0] == "1";
}

void ForwardingCommands::receive(resp::Args /*args*/) { client_.receiving = true; }

void ForwardingCommands::from(resp::Args args) {
  engine_.monitors().attribute_next(client_, only_visible(args[0]));
}

void ForwardingCommands::saw(resp::Args args) {
  const resp::Args request = args.subspan(2);
  const auto [command, runnable] = commands::resolve(request);
  const std::optional<int> db = protocol::to_database(resp::parse_integer(args[0]));
  if (runnable && db)
    engine_.monitors().show(*command, request, *db, only_visible(args[1]),
                            engine_.host().unix_us());
  client_.writer().ok();
}

void ForwardingCommands::act_as(resp::Args args) {
  client_.proxy_user = client_.own_user();
  client_.identity.user = engine_.access().find_or_powerless(args[0]);
}

// As if the request had come here. A login has been answered by the proxy already.
void ForwardingCommands::deny(resp::Args args) {
  const acl::Reason reason = acl::reason_named(args[0]);
  const commands::Command* command = commands::find_command(args[1]);
  if (reason == acl::Reason::kNone || command == nullptr)
    return engine_.reject(client_, "NOPERM this user has no permissions to run this command");
  acl::Context context = client_.transaction ? acl::Context::kQueueing : acl::Context::kTopLevel;
  if (args[5] == "1") context = acl::Context::kExec;
  engine_.log_denial({reason, context, args[2], args[3], args[4]});
  if (reason == acl::Reason::kLogin) return client_.writer().ok();
  engine_.reject(client_, acl::denial_error(reason, *command, context), command);
}

void ForwardingCommands::verify(resp::Args args) {
  const acl::UserRef user = engine_.access().users().find(args[0]);
  client_.writer().integer(user != nullptr && user->accepts_hash(args[1]) ? 1 : 0);
}

void ForwardingCommands::expect(resp::Args args) {
  client_.shard.map_version = resp::parse_integer(args[0]).value_or(0);
  client_.shard.number = args.size() > 1 ? resp::parse_integer(args[1]) : std::nullopt;
}

bool ForwardingCommands::select(std::string_view db, std::string_view protocol) {
  const auto new_db = protocol::to_database(resp::parse_integer(db));
  const auto new_protocol = connection::to_protocol(resp::parse_integer(protocol));
  if (!new_db || !new_protocol) {
    // Commands are pipelined behind this one, and must not run in the wrong database.
    client_.writer().error("ERR syntax error");
    client_.close(Client::Close::kAfterReplies);
    return false;
  }
  client_.identity.db = *new_db;
  client_.identity.protocol = *new_protocol;
  return true;
}

}  // namespace stele::server
