#include "server/engine/deferrals.h"

#include "common/base/time.h"

namespace stele::server {
namespace {

constexpr int64_t kAbsentAfterNs = kSecond;

std::optional<int> database_named(std::string_view word) {
  return protocol::to_database(resp::parse_integer(word));
}

}  // namespace

void Deferrals::forget(Client& client) {
  const auto wait = waits_.find(&client);
  if (wait == waits_.end()) return;
  if (!wait->second.woken_ns) std::erase(asleep_, &client);
  count_waiters(wait->second.databases, -1);
  waits_.erase(wait);
}

void Deferrals::step(int64_t now_ns) {
  store_.exposure().revoke_some(awaited_);
  const bool behind = evictor_.behind();
  std::erase_if(asleep_, [&](Client* client) {
    Wait& wait = waits_.at(client);
    if (wait.room == Evictor::Room::kBehind && behind) return false;
    if (store_.exposure().described(wait.databases)) return false;
    wait.woken_ns = now_ns;
    client->wake();
    return true;
  });
}

void Deferrals::forget_absent(int64_t now_ns) {
  std::erase_if(waits_, [&](const auto& known) {
    const Wait& wait = known.second;
    const bool absent = wait.woken_ns && now_ns - *wait.woken_ns > kAbsentAfterNs;
    if (absent) count_waiters(wait.databases, -1);
    return absent;
  });
}

// A wrong guess costs only time: the store revokes whatever is left when the command runs.
DatabaseSet Deferrals::voided_by(const commands::Command& command, resp::Args args, int db) const {
  if (command.id == flushall_) return DatabaseSet().set();
  if (command.id == flushdb_) return DatabaseSet().set(db);
  if (command.id != swapdb_) return {};
  const std::optional<int> a = database_named(args[1]);
  const std::optional<int> b = database_named(args[2]);
  return a && b && a != b ? DatabaseSet().set(*a).set(*b) : DatabaseSet();
}

DatabaseSet Deferrals::voided_by_transaction(const Client& client) const {
  DatabaseSet databases;
  if (!client.transaction || client.transaction->doomed || client.watch == Client::Watch::kBroken) {
    return databases;
  }
  int db = client.identity.db;
  for (const SavedRequest& request : client.transaction->requests) {
    if (request.command().id == select_) db = database_named(request.args()[1]).value_or(db);
    databases |= voided_by(request.command(), request.args(), db);
  }
  return databases;
}

bool Deferrals::judge(Client& client, const commands::Command& command, resp::Args args,
                      Evictor::Room room) {
  if (const auto wait = waits_.find(&client); wait != waits_.end()) {
    if (!wait->second.woken_ns) return false;
    // Otherwise the first client to be woken could keep the others waiting for ever.
    room = Evictor::Room::kEnough;
    forget(client);
  }
  const DatabaseSet databases = command.id == exec_ ? voided_by_transaction(client)
                                                    : voided_by(command, args, client.identity.db);
  if (databases.any()) store_.exposure().revoke_some(databases);
  if (room == Evictor::Room::kEnough &&
      (databases.none() || !store_.exposure().described(databases))) {
    return true;
  }
  waits_.emplace(&client, Wait{databases, room});
  asleep_.push_back(&client);
  count_waiters(databases, 1);
  return false;
}

void Deferrals::count_waiters(DatabaseSet databases, int change) {
  for (int db = 0; db < protocol::kDatabases; ++db) {
    if (databases[db]) waiters_[db] += change;
    assert(waiters_[db] >= 0);
    awaited_[db] = waiters_[db] > 0;
  }
  store_.exposure().withhold(awaited_);
}

}  // namespace stele::server
