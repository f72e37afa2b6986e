// Runs a primary's commands as a client of the engine, so that everything else hears of them as it
// does of any write. No I/O.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "server/persistence/inner_client.h"
#include "server/replication/translation.h"

namespace stele::server {

class Applier {
 public:
  // kDeferred: it must be given the same arguments, where they lie, after `wake` has been called.
  // kFailed: the store is no longer what the primary's was at any moment.
  enum class Status : uint8_t { kApplied, kDeferred, kFailed };

  // `wake` must do no more than set a timer. A transaction that is open at the end is dropped.
  Applier(Engine& engine, std::string address, int db, std::function<void()> wake);
  ~Applier() { engine_.disconnect(client_); }

  // It may let the event loop run, as a script does. `args` is not empty.
  Status apply(resp::Args args);
  const std::string& failure() const { return failure_; }

  bool in_transaction() const { return client_.transaction != nullptr; }
  int db() const { return client_.identity.db; }
  // As by CLIENT KILL.
  bool closed() const { return client_.closed; }

 private:
  Status run(resp::Args args);
  Status fail(resp::Args args, std::string_view why);

  Engine& engine_;
  InnerClient client_;
  std::vector<Words> commands_;  // those of one of the primary's
  size_t next_ = 0;
  std::string failure_;
};

}  // namespace stele::server
