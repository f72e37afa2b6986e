// What a command's handler is given, and how handlers are bound to the command table.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "common/commands/table.h"
#include "common/resp/writer.h"
#include "server/engine/client.h"
#include "server/engine/notifications.h"
#include "server/engine/statistics.h"
#include "server/store/store.h"

namespace stele::server {

class Engine;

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

// A handler runs inside an update, and writes exactly one reply unless it blocks. Its arity has
// been checked, and its arguments are valid until it returns.
struct Call {
  Engine& engine;
  Store& store;
  Notifications& notifications;
  Client& client;
  const commands::Command& command;
  resp::Args args;
  Reply reply;
  bool nested;  // in a transaction or a script

  int db() const { return client.identity.db; }
  Key key(size_t position) const { return {db(), args[position]}; }

  // A keyspace notification. It uses neither the store nor the reply.
  void notify(Event kind, std::string_view event, Key key) const {
    notifications.send(kind, event, key);
  }
  // For a command that has taken elements, once its Edit has ended: "del" follows if none is left.
  void notify_taken(Event kind, std::string_view event, Key key) const {
    notify(kind, event, key);
    if (notifications.wanted(Event::kGeneric) && !store.holds(key))
      notify(Event::kGeneric, "del", key);
  }
};

using Handler = void (*)(Call&);

class Registry {
 public:
  // `name` is in the command table, as in "get" or "client|list".
  void add(std::string_view name, Handler handler);
  // For a command that belongs to something above the engine, which must outlive its calls. It
  // replaces an earlier binding.
  void bind(std::string_view name, std::function<void(Call&)> handler);
  void run(Call& call) const {
    const Handler handler = handlers_[call.command.id];
    handler != nullptr ? handler(call) : bound_.at(call.command.id)(call);
  }

 private:
  std::vector<Handler> handlers_ = std::vector<Handler>(commands::all_commands().size());
  std::map<uint16_t, std::function<void(Call&)>> bound_;
};

}  // namespace stele::server
