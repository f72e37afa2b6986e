#include "server/replication/applier.h"

#include <fmt/core.h>

#include "common/resp/reply_parser.h"

namespace stele::server {
namespace {

constexpr size_t kQuotedBytes = 128;

// A primary has no say over the server itself.
bool is_replicated(const commands::Command& command) {
  return command.has(commands::kWrite | commands::kMayReplicate) ||
         command.group == "transactions" || command.group == "scripting" ||
         command.name == "select";
}

std::string first_error_in(const std::string& reply) {
  resp::ReplyReader reader(reply);
  while (const auto token = reader.next()) {
    if (token->is_error()) return std::string(token->text);
  }
  return {};
}

}  // namespace

Applier::Applier(Engine& engine, std::string address, int db, std::function<void()> wake)
    : engine_(engine) {
  client_.on_wake = std::move(wake);
  engine_.connect(client_);
  connection::Identity& identity = client_.identity;
  identity.address = std::move(address);
  identity.db = db;
  identity.user = {};
  identity.authenticated = identity.no_evict = identity.is_primary = true;
}

Applier::Status Applier::apply(resp::Args args) {
  // It must never be told BUSY.
  if (engine_.in_script()) {
    engine_.gate().wake_later(client_);
    return Status::kDeferred;
  }
  if (next_ == commands_.size()) {
    commands_ = translate(args, engine_.config().slots);
    next_ = 0;
    if (commands_.size() > 1 && !in_transaction()) {
      commands_.insert(commands_.begin(), {"MULTI"});
      commands_.push_back({"EXEC"});
    }
  }
  for (; next_ < commands_.size(); ++next_) {
    if (const Status status = run(commands_[next_]); status != Status::kApplied) return status;
  }
  return Status::kApplied;
}

Applier::Status Applier::run(resp::Args args) {
  const commands::Command* command = commands::resolve(args, client_.identity.last_command).command;
  if (command != nullptr && !is_replicated(*command)) return fail(args, "it is not a write");

  Store& store = engine_.store();
  const uint64_t errors_before = engine_.stats().total_errors;
  store.set_replaying(true);
  const Engine::Execution execution = engine_.execute(client_, args);
  store.set_replaying(false);
  if (execution == Engine::Execution::kDeferred) return Status::kDeferred;
  if (client_.blocked) return fail(args, "it found nothing to take");
  // The count may also be that of a client whom the command has woken.
  if (engine_.stats().total_errors != errors_before) {
    const std::string error = first_error_in(client_.output().take_string());
    if (!error.empty()) return fail(args, error);
  }
  client_.output().clear();

  const uint64_t maxmemory = engine_.config().memory.maxmemory;
  if (maxmemory != 0 && store.used_bytes() > maxmemory) {
    return fail(args, "the data has outgrown maxmemory, and a replica evicts nothing");
  }
  return Status::kApplied;
}

// Only the key is quoted, since a value may be a secret.
Applier::Status Applier::fail(resp::Args args, std::string_view why) {
  failure_ = fmt::format("cannot apply {}", resp::to_upper(args[0].substr(0, kQuotedBytes)));
  if (args.size() > 1) failure_ += fmt::format(" '{}'", args[1].substr(0, kQuotedBytes));
  failure_ +=
      fmt::format(" in database {}: {}", db(), why.substr(0, why.find(", with args beginning")));
  return Status::kFailed;
}

}  // namespace stele::server
