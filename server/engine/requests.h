// What a request would do, as far as can be told before it runs.
#pragma once

#include <algorithm>

#include "server/engine/client.h"
#include "server/scripting/scripts.h"

namespace stele::server {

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
