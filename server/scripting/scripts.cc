#include "server/scripting/scripts.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>

#include "server/scripting/conversion.h"
#include "server/scripting/libraries.h"
#include "server/scripting/lua_state.h"
#include "server/scripting/sandbox.h"

namespace stele::server {
namespace {

// The rest of the memory bound is left for the running script.
constexpr uint64_t kCacheShareDivisor = 4;

using ShaDigits = std::array<char, kShaDigits>;

// Empty if `sha` has the wrong length.
std::string_view lower_case_sha(std::string_view sha, ShaDigits& digits) {
  if (sha.size() != digits.size()) return "";
  std::transform(sha.begin(), sha.end(), digits.begin(), resp::to_lower);
  return {digits.data(), digits.size()};
}

}  // namespace

Scripts::Scripts(const uint64_t& max_bytes)
    : memory_(new LuaMemory{max_bytes}), libraries_(std::make_unique<Libraries>(*memory_)) {}
Scripts::~Scripts() = default;

Scripts::Loaded Scripts::load(std::string_view source, bool wanted) {
  char sha[kShaDigits + 1];
  sha1_hex(source, sha);
  if (const Script* known = cache_.find(sha, wanted)) return {known};

  Script script{.name = sha};
  if (std::string error = take_shebang(source, script.flags); !error.empty()) {
    return {nullptr, std::move(error)};
  }
  if (!lua_) {
    lua_ = std::make_unique<LuaState>(*memory_);
    lua_->maintain([](lua_State* lua) { open_sandbox(lua, ScriptKind::kScript); });
  }
  make_room(nullptr);

  const uint64_t allocated_before = lua_->allocated_bytes();
  const auto failure = lua_->protect([&](lua_State* lua) {
    if (load_source(lua, source, "@user_script") != 0) {
      luaL_error(lua, "Error compiling script (new function): %s", lua_tostring(lua, -1));
    }
    script.function = luaL_ref(lua, LUA_REGISTRYINDEX);
  });
  if (failure) return {nullptr, failure->reply};
  const size_t bytes = lua_->allocated_bytes() - allocated_before;
  const Script& added = cache_.add(std::move(script), bytes, wanted);
  make_room(&added);
  return {&added};
}

const Script* Scripts::find(std::string_view sha) {
  ShaDigits digits;
  return cache_.find(lower_case_sha(sha, digits), /*wanted=*/true);
}

bool Scripts::contains(std::string_view sha) const {
  ShaDigits digits;
  return cache_.peek(lower_case_sha(sha, digits)) != nullptr;
}

void Scripts::flush() {
  cache_ = {};
  lua_.reset();
}

Scripts::Outcome Scripts::run(ScriptHost& host, const Script& script, resp::Args keys,
                              resp::Args arguments, uint64_t seed, resp::Writer reply) {
  LuaState* state = script.kind == ScriptKind::kScript ? lua_.get() : libraries_->lua();
  assert(state != nullptr && state->run == nullptr);
  ScriptRun run{host, &script};
  std::memcpy(run.random_state.data(), &seed, sizeof run.random_state);
  // Kept apart until it is whole, since writing it can fail.
  resp::Output result;
  bool result_is_counted_error = false;

  // The bound may have been lowered since the last script.
  make_room(&script);
  state->run = &run;
  const auto failure = state->protect([&](lua_State* lua) {
    lua_rawgeti(lua, LUA_REGISTRYINDEX, script.function);
    const int pushed = enter_sandbox(lua, script.kind, keys, arguments);
    start_checkpoints(lua);
    lua_call(lua, pushed, 1);
    result_is_counted_error = lua_istable(lua, -1) && is_counted_error(lua);
    write_result(lua, {result, reply.protocol()});
  });
  state->run = nullptr;
  state->maintain(leave_sandbox);
  state->collect_between_scripts();

  if (failure) {
    if (!failure->counted) host.count_error(failure->reply);
    reply.error(failure->reply);
  } else {
    reply.output().splice(result);
  }
  const bool command_failed = failure ? failure->counted : result_is_counted_error;
  return command_failed ? Outcome::kCommandFailed : Outcome::kAnswered;
}

bool Scripts::may_write(const commands::Command& command, resp::Args args) const {
  assert(command.routing.has(commands::kRunsScript));
  const ScriptFlags flags = flags_of(command, args[1]);
  return flags.declared ? !flags.no_writes : !command.has(commands::kReadOnly);
}

bool Scripts::needs_memory(const commands::Command& command, resp::Args args) const {
  const ScriptFlags flags = flags_of(command, args[1]);
  return flags.declared && !flags.no_writes && !flags.allow_oom;
}

size_t Scripts::function_count() const { return libraries_->loaded().function_count(); }
size_t Scripts::library_count() const { return libraries_->loaded().by_name().size(); }
size_t Scripts::used_bytes() const { return lua_ ? lua_->used_bytes() : 0; }
size_t Scripts::function_vm_bytes() const { return memory_->interpreter_bytes - used_bytes(); }
size_t Scripts::library_bytes() const { return memory_->library_bytes; }

// `script` is the command's first argument: code, a SHA-1 or a function's name.
ScriptFlags Scripts::flags_of(const commands::Command& command, std::string_view script) const {
  if (command.routing.has(commands::kSendsScript)) {
    ScriptFlags flags;
    return take_shebang(script, flags).empty() ? flags : ScriptFlags{};
  }
  ShaDigits digits;
  const Script* known = command.name.starts_with("fcall")
                            ? libraries_->loaded().find_function(script)
                            : cache_.peek(lower_case_sha(script, digits));
  return known != nullptr ? known->flags : ScriptFlags{};
}

void Scripts::make_room(const Script* in_use) {
  if (!lua_) return;
  const size_t max_bytes = memory_->max_bytes / kCacheShareDivisor;
  while (const std::optional<Script> old = cache_.evict(max_bytes, in_use)) {
    lua_->maintain([&](lua_State* lua) { luaL_unref(lua, LUA_REGISTRYINDEX, old->function); });
  }
  lua_->collect_between_scripts();
}

}  // namespace stele::server
