// A client with no socket, whose commands a test runs one at a time.
#pragma once

#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace stele::server {

inline constexpr std::string_view kWaits = "(deferred)";

class SteppedClient final : public Client {
 public:
  explicit SteppedClient(Engine& engine) : engine_(engine) { engine_.connect(*this); }
  ~SteppedClient() { engine_.disconnect(*this); }

  std::string operator()(const std::vector<std::string>& words) {
    const std::vector<std::string_view> args(words.begin(), words.end());
    woken = false;
    engine_.begin_batch();
    if (engine_.execute(*this, args) == Engine::Execution::kDeferred) return std::string(kWaits);
    return output_.take_string();
  }

  bool woken = false;

 private:
  resp::Output& output() override { return output_; }
  void wake() override { woken = true; }
  void close(Close /*when*/) override {}
  size_t input_bytes() const override { return 0; }

  Engine& engine_;
  resp::Output output_;
};

}  // namespace stele::server
