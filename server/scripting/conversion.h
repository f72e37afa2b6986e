// Between replies and Lua's values, by Redis's rules.
#pragma once

#include "common/resp/reply_parser.h"
#include "common/resp/writer.h"
#include "server/scripting/lua_state.h"

namespace stele::server {

// Pushes the next value of a command's reply. `protocol` is the one that it was written in.
void push_reply(lua_State* lua, resp::ReplyReader& reader, resp::Protocol protocol);

// Writes the running script's result, which is on top, to a `reply` whose output is empty. Raises
// an error if it is nested too deeply or is larger than the script's memory bound.
void write_result(lua_State* lua, resp::Writer reply);

}  // namespace stele::server
