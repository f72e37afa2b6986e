// What a change to the users means for the clients that are connected.
#pragma once

#include "server/engine/call.h"

namespace stele::server {

// Closes the clients of users that are gone, the subscribers that have lost a channel, and the
// proxies that may no longer read every key. The caller's reply then waits until all proxies know.
void apply_user_changes(Call& call);
// The first part alone.
void close_revoked_clients(Engine& engine, const Client& caller);

}  // namespace stele::server
