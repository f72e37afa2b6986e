// WATCH: notices when a key that a client watches is changed, by a command or otherwise.
#pragma once

#include <array>

#include "common/protocol/databases.h"
#include "server/engine/client.h"
#include "server/engine/client_index.h"
#include "server/store/store.h"

namespace stele::server {

class Watches final : Journal::Listener {
 public:
  explicit Watches(Store& store) : Listener(store.journal()), store_(store) {}

  void watch(Client& client, Key key);
  void unwatch_all(Client& client);
  // Whether none of the client's keys has changed or reached its expiry.
  bool intact(Client& client);
  // For a client whose keys may come to change unseen.
  void break_all(Client& client);
  // Of keys that the store no longer owns, and so would not see change.
  void break_foreign();

 private:
  void on_effect(const Effect& effect) override;
  void on_commit() override;

  void break_watches(Key key);
  void forget(Client& client);

  Store& store_;
  std::array<ClientIndex, protocol::kDatabases> watchers_;
};

}  // namespace stele::server
