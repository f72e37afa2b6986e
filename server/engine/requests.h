// What a request would do, as far as can be told before it runs.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "server/engine/client.h"
#include "server/scripting/scripts.h"

namespace stele::server {

inline bool is_one_of(const commands::Command& command,
                      std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), command.name) != names.end();
}

inline bool ends_transaction(const commands::Command& command) {
  return is_one_of(command, {"exec", "discard", "quit", "reset"});
}

inline bool is_queued(const Client& client, const commands::Command& command) {
  return client.transaction && !ends_transaction(command) &&
         !is_one_of(command, {"multi", "watch"});
}

inline bool needs_memory(const commands::Command& command, resp::Args args,
                         const Scripts& scripts) {
  return command.has(commands::kDenyOom) ||
         (command.routing.has(commands::kRunsScript) && scripts.needs_memory(command, args));
}

// Whether `test(command, args)` holds for the request or, if that is EXEC, for one that it runs.
template <typename Test>
bool any_request(const Client& client, const commands::Command& command, resp::Args args,
                 Test&& test) {
  if (!client.transaction || command.name != "exec") return test(command, args);
  return std::ranges::any_of(client.transaction->requests, [&](const SavedRequest& queued) {
    return test(queued.command(), queued.args());
  });
}

// As CLIENT PAUSE WRITE sees it, so PUBLISH counts.
inline bool may_write(const Client& client, const commands::Command& command, resp::Args args,
                      const Scripts& scripts) {
  return any_request(client, command, args, [&](const commands::Command& each, resp::Args words) {
    return each.has(commands::kWrite | commands::kMayReplicate) &&
           (!each.routing.has(commands::kRunsScript) || scripts.may_write(each, words));
  });
}

}  // namespace stele::server
