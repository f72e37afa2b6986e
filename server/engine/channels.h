// Pub/sub: who listens to which channels and patterns, and the messages that they are sent.
// Those are pushes, so CLIENT REPLY OFF does not silence them.
#pragma once

#include <optional>

#include "server/engine/client.h"
#include "server/engine/client_index.h"

namespace stele::server {

class Channels {
 public:
  enum class Kind { kChannel, kPattern };

  // These confirm each name to the client. With no names, unsubscribe() takes all of the kind.
  void subscribe(Client& client, Kind kind, resp::Args names);
  void unsubscribe(Client& client, Kind kind, resp::Args names);
  // Ends all of a client's subscriptions without a word.
  void forget(Client& client);

  // Returns the number of deliveries.
  size_t publish(std::string_view channel, std::string_view message);

  const ClientIndex& listeners(Kind kind) const {
    return kind == Kind::kChannel ? channels_ : patterns_;
  }

 private:
  ClientIndex& index(Kind kind) { return kind == Kind::kChannel ? channels_ : patterns_; }
  void drop(Client& client, Kind kind, std::optional<std::string_view> name);

  ClientIndex channels_;
  ClientIndex patterns_;
};

}  // namespace stele::server
