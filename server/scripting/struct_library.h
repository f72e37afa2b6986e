// The struct library, which packs numbers and strings by a format.
#pragma once

#include "server/scripting/lua_state.h"

namespace stele::server {

void push_struct_library(lua_State* lua);

}  // namespace stele::server
