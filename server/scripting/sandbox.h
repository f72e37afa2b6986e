// The globals that scripts see. They are all read-only, so one script leaves nothing for the next.
#pragma once

#include "common/resp/text.h"
#include "server/scripting/lua_state.h"

namespace stele::server {

void open_sandbox(lua_State* lua, ScriptKind kind);

// While a library is being loaded, its only globals are a `redis` and a `server` that can register
// functions. The functions see the usual ones when they are called.
void show_loading_globals(lua_State* lua, bool loading);

// Sets KEYS and ARGV for a script, or pushes them for a function. Returns how many it pushed.
int enter_sandbox(lua_State* lua, ScriptKind kind, resp::Args keys, resp::Args arguments);
// Drops those two, and puts back cjson's settings.
void leave_sandbox(lua_State* lua);

}  // namespace stele::server
