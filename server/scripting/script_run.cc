#include "server/scripting/script_run.h"

#include <cstring>

#include "server/engine/engine.h"
#include "server/scripting/lua_state.h"

namespace stele::server {
namespace {

constexpr int kInstructionsPerCheckpoint = 1000;

void checkpoint_hook(lua_State* lua, lua_Debug* /*frame*/) {
  ScriptRun::start_checkpoints(lua);
  ScriptRun::checkpoint(lua);
}

}  // namespace

ScriptRun::ScriptRun(Engine& engine, const Script& script, int db, bool read_only)
    : engine_(engine), script_(script), read_only_(read_only || script.flags.no_writes) {
  identity.db = db;
  identity.address = "?:0";
  const uint64_t seed = engine.store().random().next();
  std::memcpy(random_state.data(), &seed, sizeof random_state);
}

void ScriptRun::start_checkpoints(lua_State* lua) {
  lua_sethook(lua, checkpoint_hook, LUA_MASKCOUNT, kInstructionsPerCheckpoint);
}

void ScriptRun::checkpoint_at_next_instruction(lua_State* lua) {
  lua_sethook(lua, checkpoint_hook, LUA_MASKCOUNT, 1);
}

void ScriptRun::checkpoint(lua_State* lua) {
  LuaState& state = LuaState::of(lua);
  Engine& engine = state.run->engine_;
  state.collect_if_low(lua);
  engine.gate().pause_if_due(engine.read_clock());
  if (!state.run->must_stop()) return;
  // A pcall catches the error, but the instruction after it raises it again.
  checkpoint_at_next_instruction(lua);
  raise_error(lua, "ERR Script killed by user with SCRIPT KILL...");
}

std::string_view ScriptRun::call() {
  output_.clear();
  const commands::Resolution resolved = commands::resolve(request);
  const std::string error = refusal(resolved);
  if (error.empty()) {
    has_written_ |= resolved.command->has(commands::kWrite);
    engine_.run_nested(*this, *resolved.command, request);
  } else {
    engine_.count_refusal(resolved.command, error);
    writer().error(error);
  }
  std::string_view reply;
  output_.front({&reply, 1}, output_.size());
  if (reply.size() == output_.size()) return reply;
  // The pieces are mostly references to stored values, so only joining them would take the memory.
  if (output_.size() > engine_.config().script_max_memory) {
    constexpr std::string_view kTooLarge = "-ERR the reply is larger than script-max-memory\r\n";
    engine_.count_refusal(nullptr, kTooLarge.substr(1));
    return kTooLarge;
  }
  return joined_output_ = output_.take_string();
}

bool ScriptRun::must_stop() const { return killed_ || engine_.gate().stopping(); }

std::string ScriptRun::refusal(commands::Resolution resolved) {
  if (resolved.command == nullptr) return "ERR Unknown Redis command called from script";
  if (!resolved.runnable) return "ERR Wrong number of args calling Redis command from script";
  const commands::Command& command = *resolved.command;
  if (command.has(commands::kNoScript)) return "ERR This Redis command is not allowed from script";
  if (read_only_ && command.has(commands::kWrite | commands::kMayReplicate)) {
    return "ERR Write commands are not allowed from read-only scripts.";
  }
  // Once it has written it goes on, or it would be left half done.
  if (engine_.out_of_memory() && command.has(commands::kDenyOom) && !has_written_ &&
      !script_.flags.allow_oom) {
    return std::string(kOutOfMemoryError);
  }
  return engine_.foreign_key_error(command, request);
}

}  // namespace stele::server
