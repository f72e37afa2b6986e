#include "server/engine/admission.h"

#include <fmt/core.h>

#include <utility>

#include "common/connection/client_list.h"
#include "common/connection/handshake.h"
#include "server/engine/requests.h"

namespace stele::server {
namespace {

bool needs_memory(const Client& client, const commands::Command& command, resp::Args args,
                  const Scripts& scripts) {
  if (!client.transaction) return needs_memory(command, args, scripts);
  // Queueing takes memory, whatever the command.
  return command.name == "exec" ? client.transaction->needs_memory : !ends_transaction(command);
}

bool is_write(const commands::Command& command, resp::Args /*args*/) {
  return command.has(commands::kWrite);
}

bool needs_data(const commands::Command& command, resp::Args /*args*/) {
  return !command.has(commands::kLoading);
}

Evictor::Demand demand_of(const commands::Command& command) {
  const bool runs_others = command.routing.has(commands::kRunsScript) || command.name == "exec";
  return command.has(commands::kDenyOom) || (runs_others && !command.has(commands::kReadOnly))
             ? Evictor::Demand::kMayGrow
             : Evictor::Demand::kNone;
}

// Under RESP2 a subscriber could not tell other commands' replies from messages.
bool suits_subscriber(const commands::Command& command) {
  return is_one_of(command, {"ping", "subscribe", "unsubscribe", "psubscribe", "punsubscribe",
                             "ssubscribe", "sunsubscribe", "quit", "reset"});
}

}  // namespace

// The checks come in Redis's order, so a request with two faults gets the same error.
std::string Admission::refusal(Client& client, commands::Resolution request, resp::Args args,
                               int64_t now_ns, int64_t unix_ms) {
  if (!request.runnable) [[unlikely]] {
    return commands::resolution_error(args);
  }
  const commands::Command& command = *request.command;
  if (!client.identity.authenticated && client.identity.user != nullptr &&
      !command.has(commands::kNoAuth)) [[unlikely]] {
    return std::string(connection::kNoAuthError);
  }
  if (client.transaction && command.has(commands::kNoMulti)) [[unlikely]] {
    return "ERR Command not allowed inside a transaction";
  }
  if (access_.restricts()) {
    const auto context = client.transaction ? acl::Context::kQueueing : acl::Context::kTopLevel;
    if (std::string error = acl_error(client, command, args, context, now_ns); !error.empty())
      return error;
  }
  if (pause_.level() != Pause::Level::kNone || loading_ || store_.follows_primary() ||
      (shard_gate_ != nullptr && !shard_gate_->allows_changes())) [[unlikely]] {
    room_ = Evictor::Room::kEnough;
  } else if (!script_gate_.running()) {
    room_ = evictor_.make_room(demand_of(command), unix_ms);
    if (out_of_memory() && needs_memory(client, command, args, scripts_)) [[unlikely]] {
      return std::string(kOutOfMemoryError);
    }
  }
  if (const std::string_view error = write_error();
      !error.empty() && any_request(client, command, args, is_write)) [[unlikely]] {
    return std::string(error);
  }
  if (client.subscribed() && client.identity.protocol == resp::Protocol::kResp2 &&
      !suits_subscriber(command)) [[unlikely]] {
    return fmt::format(
        "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are "
        "allowed in this context",
        command.name);
  }
  if (loading_ && any_request(client, command, args, needs_data)) [[unlikely]] {
    return "LOADING Redis is loading the dataset in memory";
  }
  if (client.monitoring &&
      command.has(commands::kReadOnly | commands::kWrite | commands::kMayReplicate)) [[unlikely]] {
    return "ERR Replica can't interact with the keyspace";
  }
  if (!owns_all_slots_ && shard_gate_ == nullptr) {
    if (std::string error = foreign_key_error(command, args); !error.empty()) return error;
  }
  if (script_gate_.running() && !command.has(commands::kAllowBusy)) [[unlikely]] {
    return std::string(script_gate_.busy_error());
  }
  return {};
}

std::string_view Admission::write_error() const {
  if (store_.replaying()) return {};
  if (store_.follows_primary()) return "READONLY You can't write against a read only replica.";
  const uint64_t wanted = config_.cluster.min_replicas_to_write;
  if (wanted > 0 && std::cmp_less(replicas(), wanted))
    return "NOREPLICAS Not enough good replicas to write.";
  return {};
}

std::string Admission::acl_error(Client& client, const commands::Command& command, resp::Args args,
                                 acl::Context context, int64_t now_ns) {
  acl::Denial denial;
  const acl::User* judged = nullptr;
  const auto allows = [&](const acl::User& user) {
    judged = &user;
    denial = acl::authorize(user, command, args);
    return !denial;
  };
  if (!access_.restricts() || client.all_users(allows)) return {};
  Client& sender = context == acl::Context::kScript ? *script_gate_.caller() : client;
  log_denial({denial.reason, context, denial.object(command, args), judged->name,
              connection::describe(sender.report(), now_ns)},
             now_ns);
  return acl::denial_error(denial.reason, command, context);
}

std::string Admission::foreign_key_error(const commands::Command& command, resp::Args args) {
  if (owns_all_slots_ || !commands::find_keys(command, args, key_positions_)) return {};
  for (const size_t position : key_positions_) {
    const uint16_t slot = protocol::slot_of(args[position]);
    if (config_.slots.test(slot)) continue;
    return fmt::format("ERR the key is in slot {}, and this server owns only slots {}", slot,
                       protocol::format_slots(config_.slots));
  }
  return {};
}

Evictor::Room Admission::room_for(const commands::Command& command) const {
  const bool behind =
      room_ == Evictor::Room::kBehind && demand_of(command) == Evictor::Demand::kMayGrow;
  return behind ? Evictor::Room::kBehind : Evictor::Room::kEnough;
}

}  // namespace stele::server
