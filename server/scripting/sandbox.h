// The globals that scripts see. They are all read-only, so one script leaves nothing for the next.
#pragma once

#include "resp/text.h"
#include "server/scripting/lua_state.h"

namespace stele::server {

void open_sandbox(lua_State* lua);

// Gives the function on top the globals, with KEYS and ARGV among them.
void enter_sandbox(lua_State* lua, resp::Args keys, resp::Args arguments);
// Undoes what a script can change after all: its environment and cjson's settings.
void leave_sandbox(lua_State* lua);

}  // namespace stele::server
