#include "server/scripting/sandbox.h"

#include "server/scripting/json.h"
#include "server/scripting/library_guards.h"
#include "server/scripting/message_pack.h"
#include "server/scripting/read_only.h"
#include "server/scripting/redis_library.h"
#include "server/scripting/struct_library.h"

extern "C" {
#include <lua-bitop.h>
}

namespace stele::server {
namespace {

// In the registry.
constexpr const char* kRealGlobals = "stele.globals";
constexpr const char* kLoadingGlobals = "stele.loading_globals";

// A list of what stays, so that a name which another build of Lua adds does not. Like Redis, it
// leaves out newproxy, whose finalizers would run during other scripts, and getfenv and setfenv.
constexpr const char* kPlainGlobals[] = {
    "_VERSION", "assert", "collectgarbage", "error",  "gcinfo",       "getmetatable",
    "ipairs",   "load",   "loadstring",     "next",   "pairs",        "pcall",
    "rawequal", "rawget", "rawset",         "select", "setmetatable", "tonumber",
    "tostring", "type",   "unpack",         "xpcall"};
constexpr const char* kLibraries[] = {"bit", "coroutine", "math", "string", "table"};

int refuse_unknown_global(lua_State* lua) {
  return luaL_error(lua, "Script attempted to access nonexistent global variable '%s'",
                    luaL_checkstring(lua, 2));
}

void open_stock_libraries(lua_State* lua) {
  for (const lua_CFunction open :
       {luaopen_base, luaopen_table, luaopen_string, luaopen_math, luaopen_bit}) {
    lua_pushcfunction(lua, open);
    lua_call(lua, 0, 0);
  }
}

void push_words(lua_State* lua, resp::Args words) {
  lua_createtable(lua, static_cast<int>(words.size()), 0);
  int index = 0;
  for (const std::string_view word : words) {
    push_text(lua, word);
    lua_rawseti(lua, -2, ++index);
  }
}

// For the table on top.
void refuse_unknown_names(lua_State* lua) {
  lua_newtable(lua);
  lua_pushcfunction(lua, refuse_unknown_global);
  lua_setfield(lua, -2, "__index");
  lua_setmetatable(lua, -2);
}

// These two take a library on top, and put it in the globals below it.
void add_library_global(lua_State* lua, const char* name) {
  make_read_only(lua);
  lua_setfield(lua, -2, name);
}

// Valkey's scripts know it as `server`.
void add_redis_globals(lua_State* lua) {
  add_library_global(lua, "redis");
  lua_getfield(lua, -1, "redis");
  lua_setfield(lua, -2, "server");
}

void make_loading_globals(lua_State* lua) {
  lua_newtable(lua);
  push_loading_redis_library(lua);
  refuse_unknown_names(lua);
  add_redis_globals(lua);
  refuse_unknown_names(lua);
  lua_setfield(lua, LUA_REGISTRYINDEX, kLoadingGlobals);
}

// These two take the real globals on top, and leave them there.
void add_json_global(lua_State* lua) {
  push_json_library(lua, /*shared=*/true);
  add_library_global(lua, "cjson");
  LuaState::of(lua).json_settings_changed = false;
}

// Strings' metatable leads to the real string library, so scripts are shown a likeness.
void hide_string_metatable(lua_State* lua) {
  lua_pushliteral(lua, "");
  lua_getmetatable(lua, -1);
  lua_newtable(lua);
  lua_getfield(lua, -4, "string");
  lua_setfield(lua, -2, "__index");
  make_read_only(lua);
  lua_setfield(lua, -2, "__metatable");
  lua_pop(lua, 2);
}

}  // namespace

void open_sandbox(lua_State* lua, ScriptKind kind) {
  open_stock_libraries(lua);
  guard_raw_access(lua);
  guard_libraries(lua);
  if (kind == ScriptKind::kFunction) make_loading_globals(lua);

  lua_newtable(lua);
  for (const char* name : kPlainGlobals) {
    lua_getglobal(lua, name);
    lua_setfield(lua, -2, name);
  }
  for (const char* name : kLibraries) {
    lua_getglobal(lua, name);
    add_library_global(lua, name);
  }
  push_redis_library(lua, kind);
  add_redis_globals(lua);
  push_message_pack_library(lua);
  add_library_global(lua, "cmsgpack");
  push_struct_library(lua);
  add_library_global(lua, "struct");
  add_json_global(lua);
  hide_string_metatable(lua);
  refuse_unknown_names(lua);

  lua_pushvalue(lua, -1);
  make_read_only(lua);
  lua_pushvalue(lua, -1);
  lua_setfield(lua, -3, "_G");
  // Every function compiled from now on has the view as its globals.
  lua_replace(lua, LUA_GLOBALSINDEX);
  lua_setfield(lua, LUA_REGISTRYINDEX, kRealGlobals);
}

void show_loading_globals(lua_State* lua, bool loading) {
  lua_getmetatable(lua, LUA_GLOBALSINDEX);
  lua_getfield(lua, LUA_REGISTRYINDEX, loading ? kLoadingGlobals : kRealGlobals);
  lua_setfield(lua, -2, "__index");
  lua_pop(lua, 1);
}

int enter_sandbox(lua_State* lua, ScriptKind kind, resp::Args keys, resp::Args arguments) {
  push_words(lua, keys);
  push_words(lua, arguments);
  if (kind == ScriptKind::kFunction) return 2;
  lua_getfield(lua, LUA_REGISTRYINDEX, kRealGlobals);
  lua_insert(lua, -3);
  lua_setfield(lua, -3, "ARGV");
  lua_setfield(lua, -2, "KEYS");
  lua_pop(lua, 1);
  return 0;
}

void leave_sandbox(lua_State* lua) {
  lua_getfield(lua, LUA_REGISTRYINDEX, kRealGlobals);
  for (const char* name : {"KEYS", "ARGV"}) {
    lua_pushnil(lua);
    lua_setfield(lua, -2, name);
  }
  if (LuaState::of(lua).json_settings_changed) add_json_global(lua);
  lua_pop(lua, 1);
}

}  // namespace stele::server
