// The client that a script's commands run as, and the rules for what they may do. While it exists,
// the engine's gate is shut to other clients.
#pragma once

#include <string>

#include "server/engine/engine.h"
#include "server/scripting/script_run.h"

namespace stele::server {

class ScriptClient final : public ScriptHost, private Client {
 public:
  // `call` is the EVAL or its like.
  ScriptClient(const Call& call, const Script& script);
  ~ScriptClient() { engine_.gate().end(); }

  std::string_view call(resp::Args request, resp::Protocol protocol) override;
  bool may_send(const commands::Command& command, resp::Args request) const override;
  void pause_if_due() override { engine_.gate().pause_if_due(engine_.read_clock()); }
  bool must_stop() const override { return engine_.gate().must_stop(); }
  void count_error(std::string_view text) override { engine_.stats().count_error(text); }

 private:
  // Empty if the command may run.
  std::string refusal(commands::Resolution resolved, resp::Args request);
  std::string other_shards_error(const commands::Command& command, resp::Args request);

  resp::Output& output() override { return output_; }
  void wake() override {}
  void close(Close /*when*/) override {}
  size_t input_bytes() const override { return 0; }

  Engine& engine_;
  const bool read_only_;
  const bool allow_oom_;
  resp::Output output_;
  std::string joined_output_;
};

}  // namespace stele::server
