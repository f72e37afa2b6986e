#pragma once

#include <string>

#include "common/commands/command.h"
#include "server/engine/client.h"

namespace stele::server {

// What a cluster decides for the engine: which commands may run here and now, and when their
// replies may leave.
class ShardGate {
 public:
  enum class Verdict : uint8_t {
    kRun,
    kWait,        // the client is woken when it may try again
    kRefuse,      // with `error`
    kRedirected,  // it has been answered, and the connection runs nothing more
  };

  // For a runnable request of a client that has logged in. The clock was read after it arrived.
  virtual Verdict judge(Client& client, const commands::Command& command, resp::Args args,
                        std::string& error) = 0;
  // Whether keys may be changed now by expiry and eviction.
  virtual bool allows_changes() const = 0;
  // For how long a proxy may read from now on, and the most that this ever is.
  virtual int64_t lease_ns() const = 0;
  virtual int64_t longest_lease_ns() const = 0;
  // That have every write which is committed.
  virtual size_t replicas() const = 0;
  // Before the client's output is sent: how many bytes at its end must wait for the replicas. The
  // client is woken when that is less, or closed if they may never be sent.
  virtual size_t hold_replies(Client& client) = 0;
  // Before a client is destroyed.
  virtual void forget(Client& client) = 0;

 protected:
  ~ShardGate() = default;
};

}  // namespace stele::server
