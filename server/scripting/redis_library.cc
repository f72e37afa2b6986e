#include "server/scripting/redis_library.h"

#include <charconv>
#include <span>

#include "common/base/log.h"
#include "common/base/version.h"
#include "common/commands/table.h"
#include "common/connection/words.h"
#include "server/scripting/conversion.h"
#include "server/scripting/registration.h"

namespace stele::server {
namespace {

using RedisConstant = std::pair<const char*, int>;
constexpr RedisConstant kReplicationConstants[] = {
    {"REPL_NONE", 0}, {"REPL_AOF", 1}, {"REPL_SLAVE", 2}, {"REPL_REPLICA", 2}, {"REPL_ALL", 3}};
constexpr RedisConstant kCommonRedisConstants[] = {{"LOG_DEBUG", 0},
                                                   {"LOG_VERBOSE", 1},
                                                   {"LOG_NOTICE", 2},
                                                   {"LOG_WARNING", 3},
                                                   {"REDIS_VERSION_NUM", 0x07'00'0F}};
static_assert(kRedisVersion == "7.0.15", "REDIS_VERSION_NUM goes with it");

// Fills the run's request from the arguments. Returns the error, or an empty string.
std::string_view gather_request(lua_State* lua, ScriptRun& run) {
  const int count = lua_gettop(lua);
  if (count == 0) return "ERR Please specify at least one argument for this redis lib call";
  run.request.clear();
  for (int i = 1; i <= count; ++i) {
    if (lua_type(lua, i) == LUA_TNUMBER) {
      // Lua's own conversion keeps only 14 digits.
      char digits[32];
      const char* end = std::to_chars(digits, std::end(digits), lua_tonumber(lua, i),
                                      std::chars_format::general, 17)
                            .ptr;
      lua_pushlstring(lua, digits, end - digits);
      lua_replace(lua, i);
    } else if (lua_type(lua, i) != LUA_TSTRING) {
      return "ERR Lua redis lib command arguments must be strings or integers";
    }
    run.request.push_back(to_text(lua, i));
  }
  return {};
}

// Pushes the reply, and returns whether it is an error.
bool call_from_script(lua_State* lua) {
  checkpoint(lua);
  ScriptRun& run = *LuaState::of(lua).run;
  const std::string_view error = gather_request(lua, run);
  if (!error.empty()) {
    push_error(lua, error);
    return true;
  }
  const std::string_view reply = run.host.call(run.request, run.protocol);
  lua_settop(lua, 0);
  resp::ReplyReader reader(reply);
  push_reply(lua, reader, run.protocol);
  return reply.starts_with('-');
}

int redis_call(lua_State* lua) { return call_from_script(lua) ? lua_error(lua) : 1; }

int redis_pcall(lua_State* lua) {
  call_from_script(lua);
  return 1;
}

int redis_acl_check_cmd(lua_State* lua) {
  ScriptRun& run = *LuaState::of(lua).run;
  const std::string_view error = gather_request(lua, run);
  if (!error.empty()) return raise_error(lua, error);
  const commands::Command* command = commands::resolve(run.request).command;
  if (command == nullptr) {
    return raise_error(lua, "ERR Invalid command passed to redis.acl_check_cmd()");
  }
  lua_pushboolean(lua, run.host.may_send(*command, run.request) ? 1 : 0);
  return 1;
}

int redis_sha1hex(lua_State* lua) {
  if (lua_gettop(lua) != 1) return raise_error(lua, "ERR wrong number of arguments");
  char digits[kShaDigits + 1];
  sha1_hex(to_text(lua, 1), digits);
  lua_pushstring(lua, digits);
  return 1;
}

// Pushes an error if not.
bool has_one_string(lua_State* lua) {
  if (lua_gettop(lua) == 1 && lua_type(lua, 1) == LUA_TSTRING) return true;
  push_error(lua, "ERR wrong number or type of arguments");
  return false;
}

int redis_error_reply(lua_State* lua) {
  if (!has_one_string(lua)) return 1;
  std::string_view text = connection::quotable(to_text(lua, 1));
  if (text.starts_with('-')) text.remove_prefix(1);
  // A lone word is a message, not a code.
  const size_t space = text.find(' ');
  push_text(lua, space == std::string_view::npos ? "ERR " : text.substr(0, space + 1));
  std::string_view message = text.substr(space + 1);
  message = message.substr(0, message.find_last_not_of("\r\n") + 1);
  push_text(lua, message.substr(std::min(message.size(), message.find_first_not_of("\r\n"))));
  lua_concat(lua, 2);
  push_error(lua, to_text(lua, -1));
  return 1;
}

int redis_status_reply(lua_State* lua) {
  if (!has_one_string(lua)) return 1;
  lua_createtable(lua, 0, 1);
  lua_insert(lua, 1);
  lua_setfield(lua, 1, "ok");
  return 1;
}

int redis_log(lua_State* lua) {
  const int count = lua_gettop(lua);
  if (count < 2) return raise_error(lua, "ERR redis.log() requires two arguments or more.");
  if (lua_isnumber(lua, 1) == 0) {
    return raise_error(lua, "ERR First argument must be a number (log level).");
  }
  constexpr log::Level kLevels[] = {log::Level::kDebug, log::Level::kDebug, log::Level::kInfo,
                                    log::Level::kWarning};
  const auto level = static_cast<size_t>(lua_tointeger(lua, 1));
  if (level >= std::size(kLevels)) return raise_error(lua, "ERR Invalid debug level.");
  lua_pushliteral(lua, "Script:");
  for (int i = 2; i <= count; ++i) {
    if (lua_isstring(lua, i) == 0) continue;
    lua_pushliteral(lua, " ");
    lua_pushvalue(lua, i);
    lua_concat(lua, 3);
  }
  log::write(kLevels[level], to_text(lua, -1));
  return 0;
}

int redis_setresp(lua_State* lua) {
  if (lua_gettop(lua) != 1) return raise_error(lua, "ERR redis.setresp() requires one argument.");
  const lua_Integer version = lua_tointeger(lua, 1);
  if (version != 2 && version != 3) return raise_error(lua, "ERR RESP version must be 2 or 3.");
  LuaState::of(lua).run->protocol = static_cast<resp::Protocol>(version);
  return 0;
}

// A script's effects are always replicated, so this does nothing and set_repl only checks its
// argument.
int redis_replicate_commands(lua_State* lua) {
  lua_pushboolean(lua, 1);
  return 1;
}

int redis_set_repl(lua_State* lua) {
  if (lua_gettop(lua) != 1) return raise_error(lua, "ERR redis.set_repl() requires two arguments.");
  if ((lua_tointeger(lua, 1) & ~lua_Integer{3}) == 0) return 0;
  return raise_error(
      lua, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
}

// These two do what Redis's do outside its debugger.
int redis_debug(lua_State* /*lua*/) { return 0; }

int redis_breakpoint(lua_State* lua) {
  lua_pushboolean(lua, 0);
  return 1;
}

constexpr luaL_Reg kRedisFunctions[] = {{"call", redis_call},
                                        {"pcall", redis_pcall},
                                        {"acl_check_cmd", redis_acl_check_cmd},
                                        {"sha1hex", redis_sha1hex},
                                        {"error_reply", redis_error_reply},
                                        {"status_reply", redis_status_reply},
                                        {"setresp", redis_setresp},
                                        {"set_repl", redis_set_repl},
                                        {nullptr, nullptr}};
constexpr luaL_Reg kEvalOnlyFunctions[] = {{"replicate_commands", redis_replicate_commands},
                                           {"debug", redis_debug},
                                           {"breakpoint", redis_breakpoint},
                                           {nullptr, nullptr}};

void set_redis_constants(lua_State* lua, std::span<const RedisConstant> constants) {
  for (const auto& [name, value] : constants) {
    lua_pushinteger(lua, value);
    lua_setfield(lua, -2, name);
  }
}

void push_common_redis_library(lua_State* lua) {
  lua_newtable(lua);
  lua_pushcfunction(lua, redis_log);
  lua_setfield(lua, -2, "log");
  set_redis_constants(lua, kCommonRedisConstants);
  push_text(lua, kRedisVersion);
  lua_setfield(lua, -2, "REDIS_VERSION");
}

}  // namespace

void push_redis_library(lua_State* lua, ScriptKind kind) {
  push_common_redis_library(lua);
  luaL_register(lua, nullptr, kRedisFunctions);
  if (kind == ScriptKind::kScript) luaL_register(lua, nullptr, kEvalOnlyFunctions);
  set_redis_constants(lua, kReplicationConstants);
}

void push_loading_redis_library(lua_State* lua) {
  push_common_redis_library(lua);
  lua_pushcfunction(lua, register_function);
  lua_setfield(lua, -2, "register_function");
}

}  // namespace stele::server
