// MULTI, EXEC and WATCH. The engine does the queueing.
#include "server/commands/registry.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

void multi_command(Call& call) {
  if (call.client.transaction) return call.reply.error("ERR MULTI calls can not be nested");
  call.client.transaction = std::make_unique<Transaction>();
  call.reply.ok();
}

void exec_command(Call& call) {
  Client& client = call.client;
  if (!client.transaction) return call.reply.error("ERR EXEC without MULTI");
  // Taken from the client, which may be disconnected while one of its scripts runs.
  const std::unique_ptr<Transaction> transaction = std::move(client.transaction);
  const bool intact = call.engine.watches().intact(client);
  call.engine.end_transaction(client);

  if (transaction->doomed) {
    return call.reply.error("EXECABORT Transaction discarded because of previous errors.");
  }
  if (!intact) return call.reply.null_array();
  call.reply.array(transaction->requests.size());
  for (const SavedRequest& request : transaction->requests) {
    // The user may have changed since the request was queued.
    const std::string error = call.engine.admission().acl_error(
        client, request.command(), request.args(), acl::Context::kExec, call.engine.now_ns());
    if (error.empty()) {
      call.engine.run_nested(client, request.command(), request.args());
    } else {
      call.engine.count_refusal(&request.command(), error);
      if (!client.muted()) client.writer().error(error);
    }
  }
}

void discard_command(Call& call) {
  if (!call.client.transaction) return call.reply.error("ERR DISCARD without MULTI");
  call.engine.end_transaction(call.client);
  call.reply.ok();
}

void watch_command(Call& call) {
  if (call.client.transaction) return call.reply.error("ERR WATCH inside MULTI is not allowed");
  for (size_t i = 1; i < call.args.size(); ++i)
    call.engine.watches().watch(call.client, call.key(i));
  call.reply.ok();
}

void unwatch_command(Call& call) {
  call.engine.watches().unwatch_all(call.client);
  call.reply.ok();
}

}  // namespace

void add_transaction_commands(Registry& registry) {
  registry.add("multi", multi_command);
  registry.add("exec", exec_command);
  registry.add("discard", discard_command);
  registry.add("watch", watch_command);
  registry.add("unwatch", unwatch_command);
}

}  // namespace stele::server
