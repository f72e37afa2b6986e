#pragma once

#include "common/commands/command.h"
#include "server/engine/client.h"

namespace stele::server {

// Makes writes wait, for something above the engine.
class WriteGate {
 public:
  // For a request that is about to run. If it may not, the client is woken when it may try again.
  virtual bool admits(Client& client, const commands::Command& command, resp::Args args) = 0;
  // Whether expiry and eviction in the background must wait too.
  virtual bool closed() const = 0;
  // Before a client is destroyed.
  virtual void forget(Client& client) = 0;

 protected:
  ~WriteGate() = default;
};

}  // namespace stele::server
