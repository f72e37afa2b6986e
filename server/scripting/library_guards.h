// Replacements for the functions of Lua's own libraries that a script could use to load bytecode,
// to leave state behind, to outlast SCRIPT KILL or to crash the process.
#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

// Call it while the globals and the libraries are still writable.
void guard_libraries(lua_State* lua);

}  // namespace stele::server
