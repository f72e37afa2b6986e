// One run of a script: the client that its commands run as, what it may do, and when it must stop.
// It lives outside LuaState::protect(), so it also owns what functions called from Lua may not.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "server/engine/client.h"
#include "server/scripting/script.h"

struct lua_State;

namespace stele::server {

class Engine;

class ScriptRun final : private Client {
 public:
  ScriptRun(Engine& engine, const Script& script, int db, bool read_only);

  // Has checkpoint() called every so many instructions, in coroutines too.
  static void start_checkpoints(lua_State* lua);
  static void checkpoint_at_next_instruction(lua_State* lua);
  // Lets other clients be served if that is due, and raises an error if the script must stop.
  static void checkpoint(lua_State* lua);

  // Runs `request`. The reply is valid until the next call.
  std::string_view call();

  const Script& script() const { return script_; }
  resp::Protocol& protocol() { return identity.protocol; }
  bool has_written() const { return has_written_; }
  void kill() { killed_ = true; }
  bool must_stop() const;

  std::vector<std::string_view> request;
  std::array<unsigned short, 3> random_state{};  // for nrand48()

 private:
  std::string refusal(commands::Resolution resolved);

  resp::Output& output() override { return output_; }
  void wake() override {}
  void close(bool /*at_once*/) override {}
  size_t input_bytes() const override { return 0; }

  Engine& engine_;
  const Script& script_;
  const bool read_only_;
  bool has_written_ = false;
  bool killed_ = false;
  resp::Output output_;
  std::string joined_output_;
};

}  // namespace stele::server
