// The libraries that FCALL can reach, and their interpreter.
#pragma once

#include <memory>

#include "server/scripting/library.h"
#include "server/scripting/script_run.h"

namespace stele::server {

struct LuaMemory;

// A change that fails returns the error reply and has changed nothing.
class Libraries {
 public:
  // `memory` must outlive it.
  explicit Libraries(LuaMemory& memory);
  ~Libraries();

  const LibrarySet& loaded() const { return loaded_; }
  // It rises whenever those may have changed.
  uint64_t version() const { return version_; }

  // Runs a library's code, which registers its functions, and gives its `name`. The code can call
  // no command, and has timed out once `host` says that it must stop.
  std::string load(ScriptHost& host, std::string_view code, bool replace, std::string& name);
  bool erase(std::string_view library);
  // No staged set may exist.
  void flush();

  // To restore, libraries are gathered in a set of the caller's, and then committed together.
  enum class Policy { kAppend, kReplace, kFlush };
  std::string stage(ScriptHost& host, std::string_view code, LibrarySet& staged);
  std::string commit(LibrarySet staged, Policy policy);

  // Null until a library has been loaded.
  LuaState* lua() const { return lua_.get(); }

 private:
  std::string load_into(LibrarySet& set, ScriptHost& host, std::string_view code, bool replace,
                        std::string& name);
  std::string register_functions(Library& library, ScriptHost& host, std::string_view source);
  void collect();

  LuaMemory& memory_;
  std::unique_ptr<LuaState> lua_;  // outlives every library
  LibrarySet loaded_;
  uint64_t version_ = 0;
};

}  // namespace stele::server
