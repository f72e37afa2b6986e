// Compiles, keeps and runs scripts, and runs functions. An interpreter is made when it is first
// needed. Scripts reach the server only through a ScriptHost, so nothing in this folder knows the
// engine or the store.
#pragma once

#include <memory>
#include <string_view>

#include "common/commands/command.h"
#include "server/scripting/script_cache.h"
#include "server/scripting/script_run.h"

namespace stele::server {

class Libraries;
class LuaState;
struct LuaMemory;

class Scripts {
 public:
  struct Loaded {
    const Script* script;  // null if there is an error
    std::string error;
  };
  // kCommandFailed: the reply is the error of one of the script's commands, passed on.
  enum class Outcome { kAnswered, kCommandFailed };

  // `max_bytes` must outlive it. It bounds the cache, the libraries and what is running, together.
  explicit Scripts(const uint64_t& max_bytes);
  ~Scripts();

  // A script is valid until the next load(), run() or flush(). `wanted` is as in ScriptCache.
  Loaded load(std::string_view source, bool wanted);
  // By a SHA-1 in any letter case. Null if there is none.
  const Script* find(std::string_view sha);
  bool contains(std::string_view sha) const;
  // Leaves the libraries.
  void flush();

  Libraries& libraries() { return *libraries_; }

  // Runs a script or a function, and writes one reply. `seed` is for math.random.
  Outcome run(ScriptHost& host, const Script& script, resp::Args keys, resp::Args arguments,
              uint64_t seed, resp::Writer reply);

  // For a request of a kRunsScript command, whose arity is right. The flags of its script decide.
  // If there are none, or the script is unknown, only the _RO commands cannot write.
  bool may_write(const commands::Command& command, resp::Args args) const;
  // Likewise: whether it is refused above maxmemory, before it starts.
  bool needs_memory(const commands::Command& command, resp::Args args) const;

  size_t count() const { return cache_.size(); }
  size_t function_count() const;
  size_t library_count() const;
  // The scripts' interpreter, the functions' interpreter, and the libraries' code and names.
  size_t used_bytes() const;
  size_t function_vm_bytes() const;
  size_t library_bytes() const;

 private:
  ScriptFlags flags_of(const commands::Command& command, std::string_view script) const;
  void make_room(const Script* in_use);

  std::unique_ptr<LuaMemory> memory_;  // outlives the two below
  std::unique_ptr<LuaState> lua_;
  std::unique_ptr<Libraries> libraries_;
  ScriptCache cache_;
};

}  // namespace stele::server
