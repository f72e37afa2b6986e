// One run of a script, and all that it can reach of the server around it.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "common/commands/command.h"
#include "common/resp/writer.h"
#include "server/scripting/script.h"

namespace stele::server {

class Library;

// These are called from inside Lua, so they may not throw.
class ScriptHost {
 public:
  // Runs a command or refuses it. The reply is valid until the next call.
  virtual std::string_view call(resp::Args request, resp::Protocol protocol) = 0;
  // Whether the script's user has the right to.
  virtual bool may_send(const commands::Command& command, resp::Args request) const = 0;
  // Called often, at points where other clients can be served.
  virtual void pause_if_due() = 0;
  virtual bool must_stop() const = 0;
  // For an error reply of the script's own. Those that call() gave are the host's to count.
  virtual void count_error(std::string_view text) = 0;

 protected:
  ~ScriptHost() = default;
};

// It lives outside LuaState::protect(), so it also owns what functions called from Lua may not.
struct ScriptRun {
  ScriptHost& host;
  // One of these is set: what is being run, or the library whose code is registering functions.
  const Script* script = nullptr;
  Library* loading = nullptr;
  resp::Protocol protocol = resp::Protocol::kResp2;  // of its commands' replies
  std::vector<std::string_view> request;
  std::array<unsigned short, 3> random_state{};  // for nrand48()
};

}  // namespace stele::server
