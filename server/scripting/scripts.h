// Compiles, keeps and runs scripts. The interpreter is made when the first one comes. Scripts reach
// the server only through a ScriptHost, so nothing in this folder knows the engine or the store.
#pragma once

#include <memory>
#include <string_view>

#include "server/scripting/script_cache.h"
#include "server/scripting/script_run.h"

namespace stele::server {

class LuaState;

class Scripts {
 public:
  struct Loaded {
    const Script* script;  // null if there is an error
    std::string error;
  };
  // kCommandFailed: the reply is the error of one of the script's commands, passed on.
  enum class Outcome { kAnswered, kCommandFailed };

  // `max_bytes` must outlive it. It bounds the cache and the running script together.
  explicit Scripts(const uint64_t& max_bytes);
  ~Scripts();

  // A script is valid until the next load(), run() or flush(). `wanted` is as in ScriptCache.
  Loaded load(std::string_view source, bool wanted);
  // By a SHA-1 in any letter case. Null if there is none.
  const Script* find(std::string_view sha);
  bool contains(std::string_view sha) const;
  void flush();

  // Writes one reply. `seed` is for math.random.
  Outcome run(ScriptHost& host, const Script& script, resp::Args keys, resp::Args arguments,
              uint64_t seed, resp::Writer reply);

  size_t count() const { return cache_.size(); }
  size_t used_bytes() const;

 private:
  void make_room(const Script* in_use);

  const uint64_t& max_bytes_;
  std::unique_ptr<LuaState> lua_;
  ScriptCache cache_;
};

}  // namespace stele::server
