// Pub/sub: who listens to which channels and patterns, and the messages that they are sent.
// Those are pushes, so CLIENT REPLY OFF does not silence them.
#pragma once

#include <array>
#include <optional>

#include "server/engine/client.h"
#include "server/engine/client_index.h"

namespace stele::server {

class Channels {
 public:
  enum class Kind { kChannel, kPattern, kShardChannel };

  // These confirm each name to the client. With no names, unsubscribe() takes all of the kind.
  void subscribe(Client& client, Kind kind, resp::Args names);
  void unsubscribe(Client& client, Kind kind, resp::Args names);
  // Ends all of a client's subscriptions without a word.
  void forget(Client& client);

  // A client in the middle of a reply, and where its messages are to wait.
  struct Held {
    const Client* client;
    resp::Output* output;
  };

  // These return the number of deliveries.
  size_t publish(std::string_view channel, std::string_view message, Held held = {});
  size_t publish_to_shard(std::string_view channel, std::string_view message);

  const ClientIndex& listeners(Kind kind) const { return indexes_[static_cast<size_t>(kind)]; }

 private:
  ClientIndex& index(Kind kind) { return indexes_[static_cast<size_t>(kind)]; }
  void drop(Client& client, Kind kind, std::optional<std::string_view> name);

  std::array<ClientIndex, 3> indexes_;  // by Kind
};

}  // namespace stele::server
