// Requests that wait for work in the background, so that nobody else waits for them.
//
// - A flush or a swap, also in a transaction, waits until every descriptor for its databases has
//   been revoked, while no new one is given out. It then takes constant time. A revoked descriptor
//   only sends its reader to the server, so nothing can be seen of the command before it runs.
// - A write waits while eviction is behind, and then has one turn.
//
// A client has one wait at most, and must be forgotten before it is destroyed.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "common/commands/table.h"
#include "server/engine/client.h"
#include "server/store/evictor.h"
#include "server/store/store.h"

namespace stele::server {

class Deferrals {
 public:
  Deferrals(Store& store, const Evictor& evictor) : store_(store), evictor_(evictor) {}

  // For a request that is about to run. If it may not, the client is woken when it may try again.
  bool admits(Client& client, const commands::Command& command, resp::Args args,
              Evictor::Room room) {
    const bool plain = room == Evictor::Room::kEnough && command.id != exec_ && !voids(command);
    return (plain && waits_.empty()) || judge(client, command, args, room);
  }
  void forget(Client& client);

  bool has_work() const { return !asleep_.empty(); }
  // Revokes some descriptors, and wakes the clients whose wait is over.
  void step(int64_t now_ns);
  // Forgets clients that were woken and have not come back, as one does that reads no replies.
  void forget_absent(int64_t now_ns);

 private:
  struct Wait {
    DatabaseSet databases;
    Evictor::Room room;
    std::optional<int64_t> woken_ns;
  };

  bool voids(const commands::Command& command) const {
    return command.id == flushall_ || command.id == flushdb_ || command.id == swapdb_;
  }
  DatabaseSet voided_by(const commands::Command& command, resp::Args args, int db) const;
  DatabaseSet voided_by_transaction(const Client& client) const;
  bool judge(Client& client, const commands::Command& command, resp::Args args, Evictor::Room room);
  void count_waiters(DatabaseSet databases, int change);

  Store& store_;
  const Evictor& evictor_;
  const uint16_t exec_ = commands::find_command("exec")->id;
  const uint16_t flushall_ = commands::find_command("flushall")->id;
  const uint16_t flushdb_ = commands::find_command("flushdb")->id;
  const uint16_t select_ = commands::find_command("select")->id;
  const uint16_t swapdb_ = commands::find_command("swapdb")->id;

  std::unordered_map<Client*, Wait> waits_;
  std::vector<Client*> asleep_;  // those not yet woken, oldest first
  std::array<int, protocol::kDatabases> waiters_{};
  DatabaseSet awaited_;  // those that have any
};

}  // namespace stele::server
