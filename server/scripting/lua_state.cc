#include "server/scripting/lua_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace stele::server {
namespace {

// These two stay at the bottom of the stack, so that protect() allocates nothing unprotected.
constexpr int kErrorHandlerIndex = 1;
constexpr int kTrampolineIndex = 2;

constexpr size_t kIdleGarbageBytes = size_t{4} << 20;
// Scripts can see this field, so it has Redis's name.
constexpr const char* kCountedField = "ignore_error_stats_update";

constexpr int kInstructionsPerCheckpoint = 1000;

void checkpoint_hook(lua_State* lua, lua_Debug* /*frame*/) {
  start_checkpoints(lua);
  checkpoint(lua);
}

void checkpoint_at_next_instruction(lua_State* lua) {
  lua_sethook(lua, checkpoint_hook, LUA_MASKCOUNT, 1);
}

void push_error_message(lua_State* lua) {
  if (lua_istable(lua, -1)) {
    if (push_raw_field(lua, "err") != LUA_TSTRING) lua_pushliteral(lua, "ERR unknown error");
  } else if (lua_isstring(lua, -1) != 0) {
    lua_pushfstring(lua, "ERR %s", lua_tostring(lua, -1));
  } else if (lua_isboolean(lua, -1)) {
    lua_pushstring(lua, lua_toboolean(lua, -1) != 0 ? "ERR true" : "ERR false");
  } else {
    lua_pushfstring(lua, "ERR %s", luaL_typename(lua, -1));
  }
}

// The function that failed or, if that is a library's, its caller.
bool find_failing_frame(lua_State* lua, lua_Debug& frame) {
  for (const int level : {1, 2}) {
    if (lua_getstack(lua, level, &frame) == 0 || lua_getinfo(lua, "Sl", &frame) == 0) return false;
    if (std::string_view(frame.what) != "C") return true;
  }
  // The outermost frame is protect()'s own.
  lua_Debug outer{};
  return lua_getstack(lua, 3, &outer) != 0;
}

}  // namespace

// Half of the room that the last collection left is gone. The least step keeps a script that is
// near its bound from collecting all the time.
bool LuaMemory::low() const {
  const uint64_t room = max_bytes - std::min<uint64_t>(max_bytes, collected_bytes);
  return used_bytes() > collected_bytes + std::max(room / 2, max_bytes / 32);
}

std::string LuaMemory::error() const {
  return fmt::format("ERR the script needs more than script-max-memory ({} bytes)", max_bytes);
}

LuaState::LuaState(LuaMemory& memory) : memory_(memory) {
  bounded = false;
  lua_ = lua_newstate(allocate, this);
  if (lua_ == nullptr) throw std::bad_alloc();
  lua_pushcfunction(lua_, describe_error);
  lua_pushcfunction(lua_, [](lua_State* lua) {
    const Task task = *static_cast<Task*>(lua_touserdata(lua, 1));
    lua_settop(lua, 0);
    task.call(lua, task.body);
    return 0;
  });
  bounded = true;
  memory_.interpreters.push_back(this);
}

LuaState::~LuaState() {
  lua_close(lua_);
  std::erase(memory_.interpreters, this);
  memory_.expect_garbage();
}

LuaState& LuaState::of(lua_State* lua) {
  void* self = nullptr;
  lua_getallocf(lua, &self);
  return *static_cast<LuaState*>(self);
}

void LuaState::collect_if_low(lua_State* lua) {
  if (memory_.low()) collect(lua);
}

void LuaState::collect_between_scripts() {
  // What a collection found alive during a script is garbage now.
  memory_.collected_bytes = memory_.idle_bytes;
  const size_t used = memory_.used_bytes();
  const bool over = used > memory_.max_bytes;
  if (!over && !memory_.low() && used <= 2 * memory_.idle_bytes + kIdleGarbageBytes) return;
  maintain([this](lua_State* lua) { collect(lua); });
  memory_.idle_bytes = memory_.used_bytes();
}

void* LuaState::allocate(void* self, void* block, size_t old_bytes, size_t new_bytes) {
  LuaState& state = *static_cast<LuaState*>(self);
  LuaMemory& memory = state.memory_;
  if (new_bytes == 0) {
    std::free(block);
    state.used_bytes_ -= old_bytes;
    memory.interpreter_bytes -= old_bytes;
    return nullptr;
  }
  const size_t growth = new_bytes > old_bytes ? new_bytes - old_bytes : 0;
  const bool allowed = !state.bounded || growth <= memory.free_bytes();
  void* moved = allowed ? std::realloc(block, new_bytes) : nullptr;
  if (moved != nullptr) {
    state.used_bytes_ += new_bytes - old_bytes;
    memory.interpreter_bytes += new_bytes - old_bytes;
    state.allocated_bytes_ += growth;
  } else {
    // If the script catches the error, what it was building is garbage.
    memory.collected_bytes = 0;
    memory.expect_garbage();
  }
  // Nothing can be collected from in here, but the next instruction can be made to do it.
  if (state.run != nullptr && memory.low()) checkpoint_at_next_instruction(state.lua_);
  return moved;
}

// Runs where the error was raised, and turns it into the text of the reply.
int LuaState::describe_error(lua_State* lua) {
  LuaState& state = of(lua);
  state.error_counted_ = lua_istable(lua, -1) && is_counted_error(lua);
  push_error_message(lua);
  lua_Debug frame{};
  if (state.run != nullptr && state.run->script != nullptr && find_failing_frame(lua, frame)) {
    lua_pushfstring(lua, "%s script: %s, on %s:%d.", lua_tostring(lua, -1),
                    state.run->script->name.c_str(), frame.source, frame.currentline);
  }
  return 1;
}

std::optional<LuaState::Failure> LuaState::protect(Task task) {
  lua_pushvalue(lua_, kTrampolineIndex);
  lua_pushlightuserdata(lua_, &task);
  const int status = lua_pcall(lua_, 1, 0, kErrorHandlerIndex);
  if (status == 0) return std::nullopt;
  Failure failure{"ERR the script failed while its error was being handled"};
  if (status == LUA_ERRRUN) failure = {std::string(to_text(lua_, -1)), error_counted_};
  if (status == LUA_ERRMEM) failure.reply = memory_.error();
  lua_settop(lua_, kTrampolineIndex);
  return failure;
}

void LuaState::collect(lua_State* lua) {
  lua_gc(lua, LUA_GCCOLLECT, 0);
  for (LuaState* other : memory_.interpreters) {
    if (other != this) other->maintain([](lua_State* idle) { lua_gc(idle, LUA_GCCOLLECT, 0); });
  }
  memory_.collected_bytes = memory_.used_bytes();
}

void start_checkpoints(lua_State* lua) {
  lua_sethook(lua, checkpoint_hook, LUA_MASKCOUNT, kInstructionsPerCheckpoint);
}

void checkpoint(lua_State* lua) {
  LuaState& state = LuaState::of(lua);
  state.collect_if_low(lua);
  state.run->host.pause_if_due();
  if (!state.run->host.must_stop()) return;
  // A pcall catches the error, but the instruction after it raises it again.
  checkpoint_at_next_instruction(lua);
  raise_error(lua, "ERR Script killed by user with SCRIPT KILL...");
}

void push_error(lua_State* lua, std::string_view text, bool counted) {
  lua_createtable(lua, 0, 2);
  push_text(lua, text);
  lua_setfield(lua, -2, "err");
  if (!counted) return;
  lua_pushboolean(lua, 1);
  lua_setfield(lua, -2, kCountedField);
}

int raise_error(lua_State* lua, std::string_view text) {
  push_error(lua, text);
  return lua_error(lua);
}

bool is_counted_error(lua_State* lua) {
  push_raw_field(lua, kCountedField);
  const bool counted = lua_toboolean(lua, -1) != 0;
  lua_pop(lua, 1);
  return counted;
}

int load_source(lua_State* lua, std::string_view source, const char* name) {
  // Lua knows bytecode by its first byte, so it is given a space first.
  std::pair<std::string_view, std::string_view> pieces(" ", source);
  const lua_Reader read = [](lua_State* /*lua*/, void* erased, size_t* size) {
    auto& [next, after] = *static_cast<decltype(pieces)*>(erased);
    const std::string_view piece = std::exchange(next, std::exchange(after, {}));
    *size = piece.size();
    return piece.data();
  };
  // The parser does not keep its copy of the name from the collector.
  lua_pushstring(lua, name);
  const int status = lua_load(lua, read, &pieces, name);
  lua_remove(lua, -2);
  return status;
}

}  // namespace stele::server
