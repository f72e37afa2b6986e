#include "proxy/forward/request.h"

#include <vector>

#include "proxy/forward/merges.h"
#include "proxy/frontend/local_commands.h"

namespace stele::proxy {
namespace {

using Names = std::initializer_list<std::string_view>;

std::vector<Route> make_routes() {
  using Kind = Route::Kind;
  std::vector<Route> routes(commands::all_commands().size());
  for (const commands::Command& command : commands::all_commands()) {
    Route& route = routes[command.id];
    route.pubsub = command.has(commands::kPubSub) || command.name.starts_with("pubsub|");
    route.harmless = command.has(commands::kReadOnly);
    if (command.has(commands::kBlocking)) route.kind = Kind::kDedicated;
  }
  const auto each = [&routes](Names names, auto change) {
    for (const std::string_view name : names) change(routes[commands::find_command(name)->id]);
  };
  const auto every_shard = [&each](Names names, Route::MergeReplies merge) {
    each(names, [merge](Route& route) {
      route.kind = Kind::kEveryShard;
      route.merge = merge;
    });
  };

  each({"get", "mget"}, [](Route& route) { route.kind = Kind::kRead; });
  each({"set", "setex", "psetex"}, [](Route& route) { route.sets_string = true; });
  each({"scan"}, [](Route& route) { route.kind = Kind::kScan; });
  // The unsubscribing commands are here because they give any number of replies.
  each({"multi", "watch", "subscribe", "psubscribe", "unsubscribe", "punsubscribe", "client|reply"},
       [](Route& route) { route.kind = Kind::kDedicated; });
  each({"eval", "evalsha", "eval_ro", "evalsha_ro"}, [](Route& route) { route.script = true; });
  each({"ping", "echo", "info", "time", "config|get", "command", "command|docs", "command|info"},
       [](Route& route) { route.harmless = true; });
  each({"set",    "setex",   "psetex", "setnx",  "mset", "del",    "unlink", "exists",
        "expire", "pexpire", "incr",   "incrby", "decr", "decrby", "ping",   "publish",
        "hset",   "hincrby", "lpush",  "rpush",  "sadd", "zadd"},
       [](Route& route) { route.terse = true; });

  each({"mset"}, [](Route& route) { route.merge = merge_agreeing; });
  each({"del", "unlink", "exists", "touch"}, [](Route& route) { route.merge = merge_sum; });
  every_shard({"flushdb", "flushall", "swapdb", "script|load", "script|flush", "function|flush",
               "config|set", "config|resetstat", "slowlog|reset"},
              merge_agreeing);
  every_shard({"dbsize", "slowlog|len", "client|unblock"}, merge_sum);
  every_shard({"keys", "slowlog|get"}, merge_arrays);
  every_shard({"script|exists"}, merge_all_true);
  every_shard({"script|kill"}, merge_any_success);
  every_shard({"randomkey"}, merge_any_key);
  each({"script|load", "script|kill", "client|unblock"},
       [](Route& route) { route.best_effort = true; });

  for (const LocalCommand& local : local_commands()) {
    each({local.name}, [&local](Route& route) {
      route.kind = Kind::kLocal;
      route.answer = local.answer;
    });
  }
  return routes;
}

}  // namespace

const Route& route_of(const commands::Command& command) {
  static const std::vector<Route> routes = make_routes();
  return routes[command.id];
}

const commands::Command& get_command() {
  static const commands::Command& command = *commands::find_command("get");
  return command;
}

const commands::Command& mget_command() {
  static const commands::Command& command = *commands::find_command("mget");
  return command;
}

}  // namespace stele::proxy
