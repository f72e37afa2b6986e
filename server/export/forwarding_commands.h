// The subcommands of STELE by which a proxy passes its clients' commands on. docs/protocol.md
// describes them. All their state is in the client.
#pragma once

#include <optional>

#include "server/engine/engine.h"

namespace stele::server {

class ForwardingCommands {
 public:
  ForwardingCommands(Engine& engine, Client& client) : engine_(engine), client_(client) {}

  // Nothing if the request is none of these.
  std::optional<Engine::Execution> execute(resp::Args args);

 private:
  void share(resp::Args args);
  void adopt(resp::Args args);
  void sync(resp::Args args);
  void refuse(resp::Args args);
  void cache(resp::Args args);
  void mirror(resp::Args args);
  void track(resp::Args args);
  void caching(resp::Args args);
  void receive(resp::Args args);
  void from(resp::Args args);
  void saw(resp::Args args);
  void act_as(resp::Args args);
  void deny(resp::Args args);
  void verify(resp::Args args);
  void expect(resp::Args args);

  // Closes the connection if they make no sense, and returns whether they did.
  bool select(std::string_view db, std::string_view protocol);

  Engine& engine_;
  Client& client_;
};

}  // namespace stele::server
