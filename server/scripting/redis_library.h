#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

// These push the table that is known as `redis`: to what is running, and to the code of a library
// that is being loaded. Its functions act on LuaState::run.
void push_redis_library(lua_State* lua, ScriptKind kind);
void push_loading_redis_library(lua_State* lua);

}  // namespace stele::server
