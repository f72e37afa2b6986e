// A client within the server: it has no socket, and is bound by no password and no ACL.
#pragma once

#include <functional>

#include "server/engine/client.h"

namespace stele::server {

class InnerClient final : public Client {
 public:
  resp::Output& output() override { return output_; }
  void wake() override { on_wake(); }
  void close(Close /*when*/) override {
    closed = true;
    on_wake();
  }
  size_t input_bytes() const override { return 0; }

  // It must do no more than set a timer.
  std::function<void()> on_wake = [] {};
  bool closed = false;

 private:
  resp::Output output_;
};

}  // namespace stele::server
