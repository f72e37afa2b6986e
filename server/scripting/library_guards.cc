#include "server/scripting/library_guards.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "server/scripting/read_only.h"

namespace stele::server {
namespace {

// Lua 5.1's matcher recurses, unchecked, once for each of these in a pattern.
constexpr std::string_view kRecursingPatternItems = "?*+-()";
constexpr ptrdiff_t kMaxRecursingPatternItems = 2000;

int load_text(lua_State* lua, std::string_view source, const char* name) {
  if (load_source(lua, source, name) == 0) return 1;
  lua_pushnil(lua);
  lua_insert(lua, -2);
  return 2;
}

int text_only_loadstring(lua_State* lua) {
  const char* source = luaL_checkstring(lua, 1);
  return load_text(lua, to_text(lua, 1), luaL_optstring(lua, 2, source));
}

int text_only_load(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TFUNCTION);
  const char* name = luaL_optstring(lua, 2, "=(load)");
  luaL_Buffer source;
  luaL_buffinit(lua, &source);
  for (bool more = true; more;) {
    lua_pushvalue(lua, 1);
    lua_call(lua, 0, 1);
    more = !to_text(lua, -1).empty();
    more ? luaL_addvalue(&source) : lua_pop(lua, 1);
  }
  luaL_pushresult(&source);
  return load_text(lua, to_text(lua, -1), name);
}

// Redis's pcall gives a command's error as a string, as scripts from before Redis 7 expect.
int guarded_pcall(lua_State* lua) {
  const int results = call_guarded(lua);
  if (lua_toboolean(lua, 1) != 0 || !lua_istable(lua, -1)) return results;
  push_raw_field(lua, "err");
  lua_isstring(lua, -1) != 0 ? lua_replace(lua, -2) : lua_pop(lua, 1);
  return results;
}

// The handler of an error from a checkpoint would run with checkpoints off, and so for ever.
int guarded_xpcall(lua_State* lua) {
  luaL_checkany(lua, 2);
  lua_settop(lua, 2);
  const lua_CFunction handle = [](lua_State* failed) {
    if (LuaState::of(failed).run->host.must_stop()) return 1;
    lua_pushvalue(failed, lua_upvalueindex(1));
    lua_insert(failed, 1);
    lua_call(failed, lua_gettop(failed) - 1, 1);
    return 1;
  };
  lua_pushcclosure(lua, handle, 1);
  return call_guarded(lua);
}

// Each coroutine counts its own instructions, so a tree of short ones would meet no checkpoint.
int guarded_coroutine(lua_State* lua) {
  checkpoint(lua);
  return call_guarded(lua);
}

// The collector's tuning would outlive the script, so requests to change it are ignored.
int guarded_collectgarbage(lua_State* lua) {
  const std::string_view option = to_text(lua, 1);
  // The stock function reads the option as a C string.
  if (!option.starts_with("stop") && !option.starts_with("set")) return call_guarded(lua);
  lua_pushinteger(lua, 0);
  return 1;
}

// The stock function's count of results can overflow.
int guarded_unpack(lua_State* lua) {
  luaL_checktype(lua, 1, LUA_TTABLE);
  const int64_t first = luaL_optint(lua, 2, 1);
  const int64_t last = luaL_optint(lua, 3, static_cast<int>(lua_objlen(lua, 1)));
  if (last - first >= LUAI_MAXCSTACK) return luaL_error(lua, "too many results to unpack");
  return call_guarded(lua);
}

int guarded_pattern(lua_State* lua) {
  const std::string_view pattern = to_text(lua, 2);
  const auto recurses = [](char c) { return kRecursingPatternItems.find(c) != std::string::npos; };
  if (std::ssize(pattern) > kMaxRecursingPatternItems &&
      std::count_if(pattern.begin(), pattern.end(), recurses) > kMaxRecursingPatternItems) {
    return luaL_error(lua, "pattern too complex");
  }
  return call_guarded(lua);
}

int guarded_find(lua_State* lua) {
  const bool plain = lua_toboolean(lua, 4) != 0;
  return plain ? call_guarded(lua) : guarded_pattern(lua);
}

// The stock function overruns its buffer when asked for -2^31 digits.
int guarded_tohex(lua_State* lua) {
  if (lua_isnumber(lua, 2) != 0) {
    lua_pushnumber(lua, std::fmax(-8, std::fmin(8, lua_tonumber(lua, 2))));
    lua_replace(lua, 2);
  }
  return call_guarded(lua);
}

// The stock generator is the process's. A seed gives the same numbers here as in Redis.
int random_of_run(lua_State* lua) {
  const long drawn = nrand48(LuaState::of(lua).run->random_state.data());
  const double fraction = static_cast<double>(drawn % INT32_MAX) / INT32_MAX;
  const int count = lua_gettop(lua);
  if (count > 2) return luaL_error(lua, "wrong number of arguments");
  if (count == 0) {
    lua_pushnumber(lua, fraction);
    return 1;
  }
  const double low = count == 2 ? luaL_checkint(lua, 1) : 1;
  const double high = luaL_checkint(lua, count);
  luaL_argcheck(lua, low <= high, count, "interval is empty");
  lua_pushnumber(lua, low + std::floor(fraction * (high - low + 1)));
  return 1;
}

int randomseed_of_run(lua_State* lua) {
  const auto seed = static_cast<uint32_t>(luaL_checkint(lua, 1));
  LuaState::of(lua).run->random_state = {0x330E, static_cast<unsigned short>(seed),
                                         static_cast<unsigned short>(seed >> 16)};
  return 0;
}

void guard_library(lua_State* lua, const char* library, std::initializer_list<luaL_Reg> guards) {
  lua_getglobal(lua, library);
  for (const luaL_Reg& guard : guards) guard_function(lua, guard.name, guard.func);
  lua_pop(lua, 1);
}

}  // namespace

void guard_libraries(lua_State* lua) {
  guard_library(lua, "_G",
                {{"load", text_only_load},
                 {"loadstring", text_only_loadstring},
                 {"pcall", guarded_pcall},
                 {"xpcall", guarded_xpcall},
                 {"collectgarbage", guarded_collectgarbage},
                 {"unpack", guarded_unpack}});
  guard_library(lua, "coroutine", {{"create", guarded_coroutine}, {"wrap", guarded_coroutine}});
  guard_library(lua, "string",
                {{"find", guarded_find},
                 {"match", guarded_pattern},
                 {"gmatch", guarded_pattern},
                 {"gfind", guarded_pattern},
                 {"gsub", guarded_pattern}});
  guard_library(lua, "bit", {{"tohex", guarded_tohex}});
  guard_library(lua, "math", {{"random", random_of_run}, {"randomseed", randomseed_of_run}});
}

}  // namespace stele::server
