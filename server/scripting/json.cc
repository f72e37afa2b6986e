#include "server/scripting/json.h"

#include <algorithm>

extern "C" {
#include <lua-cjson.h>
}

namespace stele::server {
namespace {

constexpr int kMaxJsonDepth = 1000;
// cjson counts bytes in an int, and escaping can make a string six times as long.
constexpr size_t kMaxJsonBytes = size_t{128} << 20;
// Allowances for one value: as text, and in Lua.
constexpr size_t kEncodedValueBytes = 8;
constexpr size_t kDecodedValueBytes = 64;

constexpr int kJsonFunction = lua_upvalueindex(1);
constexpr int kSparseSetting = lua_upvalueindex(2);
constexpr int kIsSharedJson = lua_upvalueindex(3);
constexpr int kClaimsToKeepBuffer = lua_upvalueindex(4);

size_t json_budget(lua_State* lua) {
  return std::min(LuaState::of(lua).memory().free_bytes(), kMaxJsonBytes);
}

void spend_on_json(lua_State* lua, size_t& budget, double bytes) {
  if (bytes > static_cast<double>(budget)) {
    luaL_error(lua, "not enough memory for this much JSON");
  }
  budget -= static_cast<size_t>(bytes);
}

// Whether cjson would write a null for each hole of such an array.
bool pads_sparse_array(lua_State* lua, double last_index, double items) {
  lua_pushvalue(lua, kSparseSetting);
  lua_call(lua, 0, 3);
  const double ratio = lua_tonumber(lua, -2);
  const double always_safe = lua_tonumber(lua, -1);
  lua_pop(lua, 3);
  return ratio == 0 || last_index <= std::max(always_safe, items * ratio);
}

// Takes the value on top. A table that occurs many times is written, and so counted, each time.
void spend_on_encoding(lua_State* lua, size_t& budget, int depth) {
  const size_t text_bytes = lua_type(lua, -1) == LUA_TSTRING ? lua_objlen(lua, -1) : 0;
  spend_on_json(lua, budget, static_cast<double>(kEncodedValueBytes + text_bytes));
  if (lua_istable(lua, -1)) {
    if (depth > kMaxJsonDepth || lua_checkstack(lua, 5) == 0) {
      luaL_error(lua, "Cannot serialise, excessive nesting (%d)", depth);
    }
    double items = 0;
    double last_index = 0;
    for (lua_pushnil(lua); lua_next(lua, -2) != 0; ++items) {
      spend_on_encoding(lua, budget, depth + 1);
      if (lua_type(lua, -1) == LUA_TNUMBER) {
        last_index = std::max(last_index, lua_tonumber(lua, -1));
      } else if (lua_type(lua, -1) == LUA_TSTRING) {
        spend_on_json(lua, budget, static_cast<double>(lua_objlen(lua, -1)));
      }
    }
    if (last_index > items && pads_sparse_array(lua, last_index, items)) {
      spend_on_json(lua, budget, (last_index - items) * kEncodedValueBytes);
    }
  }
  lua_pop(lua, 1);
}

int call_json_function(lua_State* lua) {
  lua_pushvalue(lua, kJsonFunction);
  lua_insert(lua, 1);
  LuaState::of(lua).bounded = false;
  const int status = lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0);
  LuaState::of(lua).bounded = true;
  // Raised anew, which puts the script's line in front.
  return status == 0 ? lua_gettop(lua) : luaL_error(lua, "%s", lua_tostring(lua, -1));
}

int encode_json(lua_State* lua) {
  luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
  size_t budget = json_budget(lua);
  lua_pushvalue(lua, 1);
  spend_on_encoding(lua, budget, 1);
  return call_json_function(lua);
}

int decode_json(lua_State* lua) {
  luaL_argcheck(lua, lua_gettop(lua) == 1, 1, "expected 1 argument");
  luaL_checkstring(lua, 1);
  const std::string_view text = to_text(lua, 1);
  const size_t values = std::count_if(text.begin(), text.end(),
                                      [](char c) { return c == ',' || c == '[' || c == '{'; });
  size_t budget = json_budget(lua);
  spend_on_json(lua, budget, static_cast<double>(text.size() + values * kDecodedValueBytes));
  return call_json_function(lua);
}

void note_json_setting(lua_State* lua) {
  if (lua_toboolean(lua, kIsSharedJson) != 0) LuaState::of(lua).json_settings_changed = true;
}

int change_json_setting(lua_State* lua) {
  note_json_setting(lua);
  return call_json_function(lua);
}

// A kept buffer would be outside the bound, so this setting is only remembered.
int pretend_to_keep_buffer(lua_State* lua) {
  luaL_argcheck(lua, lua_gettop(lua) <= 1, 2, "found too many arguments");
  if (!lua_isnoneornil(lua, 1)) {
    constexpr const char* kWords[] = {"off", "on", nullptr};
    lua_pushboolean(lua, lua_isboolean(lua, 1) ? lua_toboolean(lua, 1)
                                               : luaL_checkoption(lua, 1, nullptr, kWords));
    lua_replace(lua, kClaimsToKeepBuffer);
    note_json_setting(lua);
  }
  lua_pushvalue(lua, kClaimsToKeepBuffer);
  return 1;
}

int new_json_library(lua_State* lua) {
  push_json_library(lua, /*shared=*/false);
  return 1;
}

lua_CFunction json_guard(std::string_view name) {
  if (name == "encode") return encode_json;
  if (name == "decode") return decode_json;
  if (name == "new") return new_json_library;
  return name == "encode_keep_buffer" ? pretend_to_keep_buffer : change_json_setting;
}

}  // namespace

void push_json_library(lua_State* lua, bool shared) {
  lua_pushcfunction(lua, luaopen_cjson);
  lua_call(lua, 0, 1);
  const int stock = lua_gettop(lua);
  lua_getfield(lua, stock, "encode_keep_buffer");
  lua_pushboolean(lua, 0);
  lua_call(lua, 1, 0);

  lua_newtable(lua);
  for (lua_pushnil(lua); lua_next(lua, stock) != 0;) {
    const std::string_view name = to_text(lua, -2);
    if (lua_isfunction(lua, -1)) {
      lua_getfield(lua, stock, "encode_sparse_array");
      lua_pushboolean(lua, shared ? 1 : 0);
      lua_pushboolean(lua, 1);
      lua_pushcclosure(lua, json_guard(name), 4);
    }
    lua_setfield(lua, -3, name.data());
  }
  lua_replace(lua, stock);
}

}  // namespace stele::server
