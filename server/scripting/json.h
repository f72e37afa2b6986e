// The cjson library, kept within the script's memory bound.
//
// cjson works in buffers from malloc, ends the process if it cannot have them, and leaks them if
// Lua fails under it. So the size of each job is judged first, and the job then runs unbounded.
#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

// Pushes the library with its default settings. If it is `shared` between scripts, changing one
// sets LuaState::json_settings_changed.
void push_json_library(lua_State* lua, bool shared);

}  // namespace stele::server
