// Lua interpreters with one bound on their memory.
//
// Lua reports errors with longjmp, which runs no destructor. So throughout this folder, a function
// that calls into Lua keeps nothing on its own stack that has one: strings and vectors are members
// of an object outside protect(), or live in a function that does not touch Lua.
#pragma once

#include <cstdint>
#include <lua.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/scripting/script_run.h"

namespace stele::server {

class LuaState;

// What the interpreters share. Only one of them runs at a time, and when it is short of memory the
// garbage of all is collected.
struct LuaMemory {
  size_t used_bytes() const { return interpreter_bytes + library_bytes; }
  size_t free_bytes() const { return max_bytes > used_bytes() ? max_bytes - used_bytes() : 0; }
  bool low() const;
  // Says that much of what was alive between scripts may no longer be.
  void expect_garbage() { idle_bytes = 0; }
  // The reply to what does not fit.
  std::string error() const;

  const uint64_t& max_bytes;  // read at every allocation, so it can be changed at any time
  size_t interpreter_bytes = 0;
  size_t library_bytes = 0;    // kept outside the interpreters
  size_t collected_bytes = 0;  // in use after the last full collection
  size_t idle_bytes = 0;       // and after the last one between scripts
  std::vector<LuaState*> interpreters;
};

class LuaState {
 public:
  struct Failure {
    std::string reply;     // the text of an error reply
    bool counted = false;  // it is a command's error, which is in the statistics already
  };

  // `memory` must outlive it.
  explicit LuaState(LuaMemory& memory);
  LuaState(const LuaState&) = delete;
  LuaState& operator=(const LuaState&) = delete;
  ~LuaState();

  static LuaState& of(lua_State* lua);

  // Calls `body(lua_State*)` with an empty stack, and catches its errors.
  template <typename Body>
  std::optional<Failure> protect(Body body) {
    return protect(
        {[](lua_State* lua, void* erased) { (*static_cast<Body*>(erased))(lua); }, &body});
  }
  // For the server's own upkeep, which must not fail for lack of memory.
  template <typename Body>
  void maintain(Body body) {
    bounded = false;
    protect(body);
    bounded = true;
  }

  size_t used_bytes() const { return used_bytes_; }
  LuaMemory& memory() const { return memory_; }
  // All that was ever allocated.
  uint64_t allocated_bytes() const { return allocated_bytes_; }
  // Lua 5.1 fails an allocation without collecting first, so garbage has to go ahead of need.
  void collect_if_low(lua_State* lua);
  // Gives back what a large script left behind.
  void collect_between_scripts();

  ScriptRun* run = nullptr;  // the script that is running, if one is
  bool bounded = true;
  bool json_settings_changed = false;

 private:
  struct Task {
    void (*call)(lua_State*, void*);
    void* body;
  };

  static void* allocate(void* self, void* block, size_t old_bytes, size_t new_bytes);
  static int describe_error(lua_State* lua);
  std::optional<Failure> protect(Task task);
  void collect(lua_State* lua);

  LuaMemory& memory_;
  size_t used_bytes_ = 0;
  uint64_t allocated_bytes_ = 0;
  bool error_counted_ = false;
  lua_State* lua_ = nullptr;
};

// Has checkpoint() called every so many instructions, in coroutines too.
void start_checkpoints(lua_State* lua);
// Lets other clients be served if that is due, and raises an error if the script must stop.
void checkpoint(lua_State* lua);

// The string or number at `index`; otherwise empty.
inline std::string_view to_text(lua_State* lua, int index) {
  size_t size = 0;
  const char* bytes = lua_tolstring(lua, index, &size);
  return bytes != nullptr ? std::string_view(bytes, size) : "";
}

inline void push_text(lua_State* lua, std::string_view text) {
  lua_pushlstring(lua, text.data(), text.size());
}

// What a cast gives on x86-64, where Redis is mostly run, but without the undefined behaviour.
inline int64_t truncate_number(double number) {
  return number >= -0x1p63 && number < 0x1p63 ? static_cast<int64_t>(number) : INT64_MIN;
}

// Pushes a field of the table on top, with no metamethod, and returns its type.
inline int push_raw_field(lua_State* lua, const char* name) {
  lua_pushstring(lua, name);
  lua_rawget(lua, -2);
  return lua_type(lua, -1);
}

// An error is a table whose `err` is the reply's text, which starts with its code.
void push_error(lua_State* lua, std::string_view text, bool counted = false);
int raise_error(lua_State* lua, std::string_view text);
// Of the error table on top.
bool is_counted_error(lua_State* lua);

// As luaL_loadbuffer, but bytecode, which Lua does not verify, is a syntax error.
int load_source(lua_State* lua, std::string_view source, const char* name);

}  // namespace stele::server
