// What a command's handler is given, and how handlers are bound to the command table.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "common/commands/table.h"
#include "common/resp/writer.h"
#include "server/engine/client.h"
#include "server/store/store.h"

namespace stele::server {

class Engine;
struct Statistics;

// A Writer that counts errors for INFO. Pass it on as a Reply to whatever may write one.
class Reply : public resp::Writer {
 public:
  Reply(resp::Output& output, resp::Protocol protocol, Statistics& stats)
      : Writer(output, protocol), stats_(&stats) {}

  void error(std::string_view text);
  // Moves here the one reply, if any, that was written to `other`.
  void relay(resp::Output& other);

 private:
  Statistics* stats_;
};

// A handler writes exactly one reply, unless it blocks. Its arity has been checked, and its
// arguments are valid until it returns.
struct Call {
  Engine& engine;
  Store& store;
  Client& client;
  const commands::Command& command;
  resp::Args args;
  Reply reply;
  bool nested;  // in a transaction or a script

  int db() const { return client.identity.db; }
  Key key(size_t position) const { return {db(), args[position]}; }

  // For a blocking command that finds nothing to take. The engine runs the same request again
  // whenever one of `keys` has come to hold a `type`, serving clients in the order that they
  // blocked; calling this again keeps the client's place and deadline. After `timeout_ms` (zero:
  // never) the reply is a null array. Returns false, having done nothing, inside MULTI or a script.
  // `keys` is a part of `args`.
  bool block(resp::Args keys, Type type, int64_t timeout_ms);

  // The error for a subcommand whose arguments pass the table's arity but make no sense.
  void refuse_subcommand();
};

using Handler = void (*)(Call&);

class Registry {
 public:
  static Registry of_all_commands();

  // `name` is in the command table, as in "get" or "client|list".
  void add(std::string_view name, Handler handler);
  Handler find(const commands::Command& command) const { return handlers_[command.id]; }

 private:
  std::vector<Handler> handlers_ = std::vector<Handler>(commands::all_commands().size());
};

// Each family of commands has a file, which defines one of these.
void add_data_commands(Registry& registry);
void add_config_commands(Registry& registry);
void add_connection_commands(Registry& registry);
void add_introspection_commands(Registry& registry);
void add_monitoring_commands(Registry& registry);
void add_pubsub_commands(Registry& registry);
void add_scripting_commands(Registry& registry);
void add_transaction_commands(Registry& registry);

}  // namespace stele::server
