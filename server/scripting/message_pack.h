// The cmsgpack library. MsgPuck reads and writes the bytes: it allocates nothing, so all the memory
// is Lua's, within the script's bound, and an error leaks none.
#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

void push_message_pack_library(lua_State* lua);

}  // namespace stele::server
