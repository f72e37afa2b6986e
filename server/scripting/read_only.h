// Read-only tables, which stock Lua lacks.
//
// Scripts are given a view: an empty table whose hidden metatable reads from the real one and
// refuses writes. They never hold the real table. The library functions that bypass metatables are
// replaced, so that those which read see through a view and those which write refuse it.
#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

// Replaces the table on top with a view of it.
void make_read_only(lua_State* lua);

// Call it while the globals and the `table` library are still writable.
void guard_raw_access(lua_State* lua);

// Replaces a C function, in the table on top, with `guard`, which may end by returning
// call_guarded(). The function must have no upvalues of its own.
void guard_function(lua_State* lua, const char* name, lua_CFunction guard);
int call_guarded(lua_State* lua);

}  // namespace stele::server
