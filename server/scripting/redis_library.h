#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

// Pushes the table that scripts know as `redis`. Its functions act on LuaState::run.
void push_redis_library(lua_State* lua);

}  // namespace stele::server
