#include "server/scripting/registration.h"

#include <algorithm>

#include "common/connection/words.h"
#include "server/scripting/library.h"

namespace stele::server {
namespace {

// Where either form of the call leaves its arguments on the stack.
enum RegistrationSlot { kNameSlot = 1, kCallbackSlot, kDescriptionSlot, kNamedArgumentsSlot };

void require_of_registration(lua_State* lua, bool holds, const char* message) {
  if (!holds) raise_error(lua, lua_pushfstring(lua, "ERR %s", message));
}

bool is_word_at(lua_State* lua, int index, std::string_view lower_case) {
  return lua_type(lua, index) == LUA_TSTRING &&
         resp::is_word(connection::quotable(to_text(lua, index)), lower_case);
}

// Takes the list on top.
ScriptFlags take_function_flags(lua_State* lua) {
  ScriptFlags flags;
  for (int i = 1; lua_rawgeti(lua, -1, i), !lua_isnil(lua, -1); ++i) {
    const ScriptFlagName* known =
        std::find_if(std::begin(kScriptFlagNames), std::end(kScriptFlagNames),
                     [lua](const ScriptFlagName& flag) { return is_word_at(lua, -1, flag.name); });
    require_of_registration(lua, known != std::end(kScriptFlagNames), "unknown flag given");
    flags.*known->flag = true;
    lua_pop(lua, 1);
  }
  lua_pop(lua, 2);
  return flags;
}

// Takes the value on top, whose key is below it.
void take_named_argument(lua_State* lua, ScriptFlags& flags) {
  require_of_registration(lua, lua_isstring(lua, -2) != 0,
                          "named argument key given to redis.register_function is not a string");
  const bool is_text = lua_isstring(lua, -1) != 0;
  if (is_word_at(lua, -2, "function_name")) {
    require_of_registration(
        lua, is_text, "function_name argument given to redis.register_function must be a string");
    lua_replace(lua, kNameSlot);
  } else if (is_word_at(lua, -2, "description")) {
    require_of_registration(
        lua, is_text, "description argument given to redis.register_function must be a string");
    lua_replace(lua, kDescriptionSlot);
  } else if (is_word_at(lua, -2, "callback")) {
    require_of_registration(
        lua, lua_isfunction(lua, -1),
        "callback argument given to redis.register_function must be a function");
    lua_replace(lua, kCallbackSlot);
  } else {
    require_of_registration(lua, is_word_at(lua, -2, "flags"),
                            "unknown argument given to redis.register_function");
    require_of_registration(
        lua, lua_istable(lua, -1),
        "flags argument to redis.register_function must be a table representing function flags");
    flags = take_function_flags(lua);
  }
}

ScriptFlags spread_named_arguments(lua_State* lua) {
  require_of_registration(lua, lua_istable(lua, 1),
                          "calling redis.register_function with a single argument is only "
                          "applicable to Lua table (representing named arguments).");
  lua_settop(lua, kDescriptionSlot);
  lua_pushvalue(lua, 1);
  lua_pushnil(lua);
  lua_replace(lua, kNameSlot);
  ScriptFlags flags;
  for (lua_pushnil(lua); lua_next(lua, kNamedArgumentsSlot) != 0;) take_named_argument(lua, flags);
  require_of_registration(lua, !lua_isnil(lua, kNameSlot),
                          "redis.register_function must get a function name argument");
  require_of_registration(lua, !lua_isnil(lua, kCallbackSlot),
                          "redis.register_function must get a callback argument");
  return flags;
}

}  // namespace

int register_function(lua_State* lua) {
  LuaState& state = LuaState::of(lua);
  Library* library = state.run->loading;
  require_of_registration(lua, library != nullptr,
                          "redis.register_function can only be called on FUNCTION LOAD command");
  const int count = lua_gettop(lua);
  require_of_registration(lua, count == 1 || count == 2,
                          "wrong number of arguments to redis.register_function");
  const ScriptFlags flags = count == 1 ? spread_named_arguments(lua) : ScriptFlags{};
  require_of_registration(lua, lua_isstring(lua, kNameSlot) != 0,
                          "first argument to redis.register_function must be a string");
  require_of_registration(lua, lua_isfunction(lua, kCallbackSlot),
                          "second argument to redis.register_function must be a function");

  const std::string_view name = to_text(lua, kNameSlot);
  const std::string_view description = to_text(lua, kDescriptionSlot);
  const bool described = !lua_isnoneornil(lua, kDescriptionSlot);
  if (!is_valid_name(name)) return raise_error(lua, kInvalidNameError);
  require_of_registration(lua, !library->has(name), "Function already exists in the library");
  require_of_registration(lua, 2 * name.size() + description.size() < state.memory().free_bytes(),
                          "the library needs more than script-max-memory");
  lua_pushvalue(lua, kCallbackSlot);
  const int reference = luaL_ref(lua, LUA_REGISTRYINDEX);
  library->add(name, reference, flags, described ? std::optional(description) : std::nullopt);
  return 0;
}

}  // namespace stele::server
