// The globals that scripts see. They are all read-only, so one script leaves nothing for the next.
#pragma once

#include "common/resp/text.h"
#include "server/scripting/lua_state.h"

namespace stele::server {

void open_sandbox(lua_State* lua);

// Sets KEYS and ARGV.
void enter_sandbox(lua_State* lua, resp::Args keys, resp::Args arguments);
// Drops those two, and puts back cjson's settings.
void leave_sandbox(lua_State* lua);

}  // namespace stele::server
