#include "server/scripting/read_only.h"

namespace stele::server {
namespace {

constexpr const char* kReadOnlyError = "Attempt to modify a readonly table";

// Its address is the key, in a view's metatable, of the real table. No script can make that key.
char real_table_key;

// If the first argument is a view, puts the real table in its place.
bool see_through_view(lua_State* lua) {
  if (!lua_istable(lua, 1) || lua_getmetatable(lua, 1) == 0) return false;
  lua_pushlightuserdata(lua, &real_table_key);
  lua_rawget(lua, -2);
  const bool is_view = lua_istable(lua, -1);
  if (is_view) lua_replace(lua, 1);
  lua_pop(lua, is_view ? 1 : 2);
  return is_view;
}

int guarded_raw_read(lua_State* lua) {
  see_through_view(lua);
  return call_guarded(lua);
}

int guarded_raw_write(lua_State* lua) {
  if (!see_through_view(lua)) return call_guarded(lua);
  lua_pushstring(lua, kReadOnlyError);
  return lua_error(lua);
}

// The stock one would iterate with the stock `next`.
int pairs_through_views(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  lua_pushvalue(lua, lua_upvalueindex(1));
  lua_pushvalue(lua, 1);
  lua_pushnil(lua);
  return 3;
}

}  // namespace

void make_read_only(lua_State* lua) {
  const int real = lua_gettop(lua);
  lua_newtable(lua);
  lua_newtable(lua);
  lua_pushlightuserdata(lua, &real_table_key);
  lua_pushvalue(lua, real);
  lua_rawset(lua, -3);
  lua_pushvalue(lua, real);
  lua_setfield(lua, -2, "__index");
  lua_pushcfunction(lua, [](lua_State* caller) { return luaL_error(caller, kReadOnlyError); });
  lua_setfield(lua, -2, "__newindex");
  // What getmetatable() returns: something harmless that cannot be written either.
  lua_pushvalue(lua, -2);
  lua_setfield(lua, -2, "__metatable");
  lua_setmetatable(lua, -2);
  lua_replace(lua, real);
}

void guard_raw_access(lua_State* lua) {
  lua_pushvalue(lua, LUA_GLOBALSINDEX);
  for (const char* name : {"next", "rawget"}) guard_function(lua, name, guarded_raw_read);
  for (const char* name : {"rawset", "setmetatable"}) guard_function(lua, name, guarded_raw_write);
  lua_getfield(lua, -1, "next");
  lua_pushcclosure(lua, pairs_through_views, 1);
  lua_setfield(lua, -2, "pairs");

  lua_getfield(lua, -1, "table");
  for (const char* name : {"insert", "remove", "sort"})
    guard_function(lua, name, guarded_raw_write);
  lua_pop(lua, 2);
}

void guard_function(lua_State* lua, const char* name, lua_CFunction guard) {
  lua_getfield(lua, -1, name);
  // Some are there only if Lua was built with its 5.0 names.
  if (!lua_isnil(lua, -1)) lua_pushcclosure(lua, guard, 1);
  lua_setfield(lua, -2, name);
}

// In the guard's own frame, so that errors name the function and the line as they otherwise would.
int call_guarded(lua_State* lua) { return lua_tocfunction(lua, lua_upvalueindex(1))(lua); }

}  // namespace stele::server
