// Compiles, keeps and runs scripts. The interpreter is made when the first one comes.
#pragma once

#include <memory>
#include <string_view>

#include "server/commands/call.h"
#include "server/scripting/script_cache.h"

namespace stele::server {

class LuaState;
class ScriptRun;

class Scripts {
 public:
  // `max_bytes` must outlive it. It bounds the cache and the running script together.
  explicit Scripts(const uint64_t& max_bytes);
  ~Scripts();

  // A script is valid until the next load(), run() or flush(). `wanted` is as in ScriptCache. If
  // this gives null it has written the error.
  const Script* load(std::string_view source, bool wanted, Reply reply);
  // By a SHA-1 in any letter case. Null if there is none.
  const Script* find(std::string_view sha);
  bool contains(std::string_view sha) const;
  void flush();

  // Writes the call's reply.
  void run(Call& call, const Script& script, resp::Args keys, resp::Args arguments);
  // Null unless this is asked from inside a script.
  ScriptRun* running();

  size_t count() const { return cache_.size(); }
  size_t used_bytes() const;

 private:
  void make_room(const Script* in_use);

  const uint64_t& max_bytes_;
  std::unique_ptr<LuaState> lua_;
  ScriptCache cache_;
};

}  // namespace stele::server
