#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

// redis.register_function, which adds to the library that is being loaded.
int register_function(lua_State* lua);

}  // namespace stele::server
