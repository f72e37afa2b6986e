#include "server/engine/watches.h"

#include <algorithm>

#include "common/protocol/databases.h"

namespace stele::server {

void Watches::watch(Client& client, Key key) {
  // A key that has expired already goes now, so that its going does not count as a change.
  store_.find(key, Lookup::kPeek);
  if (client.watch == Client::Watch::kBroken) return;
  client.watch = Client::Watch::kIntact;
  watchers_[key.db].join(client, key.name);
  start_listening();
}

void Watches::unwatch_all(Client& client) {
  if (client.watch == Client::Watch::kIntact) forget(client);
  client.watch = Client::Watch::kNone;
}

bool Watches::intact(Client& client) {
  for (int db = 0; db < protocol::kDatabases && client.watch == Client::Watch::kIntact; ++db) {
    // Looking at an expired key deletes it, which comes back through on_effect().
    for (const std::string& name : watchers_[db].names_of(client)) {
      store_.find({db, name}, Lookup::kPeek);
    }
  }
  return client.watch != Client::Watch::kBroken;
}

void Watches::break_all(Client& client) {
  if (client.watch != Client::Watch::kIntact) return;
  client.watch = Client::Watch::kBroken;
  forget(client);
}

void Watches::break_foreign() {
  for (int db = 0; db < protocol::kDatabases; ++db) {
    std::vector<std::string> foreign;
    for (const auto& [name, watchers] : watchers_[db].names()) {
      if (!store_.owns(name)) foreign.push_back(name);
    }
    for (const std::string& name : foreign) break_watches({db, name});
  }
}

void Watches::on_effect(const Effect& effect) {
  if (!effect.concerns_database()) return break_watches(effect.key);
  const int db = effect.key.db;
  std::vector<std::string> held;
  for (const auto& [name, watchers] : watchers_[db].names()) {
    if (store_.holds({db, name})) held.push_back(name);
  }
  for (const std::string& name : held) break_watches({db, name});
}

void Watches::on_commit() {
  if (std::ranges::all_of(watchers_, &ClientIndex::empty)) stop_listening();
}

void Watches::break_watches(Key key) {
  // A broken watch leaves the index, so a hot key's later writes do not pay for it again.
  while (const ClientIndex::Members* watchers = watchers_[key.db].members(key.name)) {
    break_all(*watchers->front());
  }
}

void Watches::forget(Client& client) {
  for (ClientIndex& index : watchers_) index.leave_all(client);
}

}  // namespace stele::server
