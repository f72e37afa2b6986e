// The clients that have sent MONITOR, and the line that they get for each command.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "server/engine/client.h"

namespace stele::server {

class Monitors {
 public:
  bool empty() const { return clients_.empty(); }
  void add(Client& client);
  // For any client, before it is destroyed.
  void forget(Client& client);

  // The next command of a connection that many clients share is from this address.
  void attribute_next(const Client& client, std::string address);

  // The line for a request; empty if nobody is to see it.
  std::string describe(const Client& client, const commands::Command& command, resp::Args args,
                       int64_t unix_us);
  // `busy` is in the middle of a reply, and is left out. It may be null.
  void send(std::string_view line, const Client* busy);
  // For a request that a proxy has answered itself.
  void show(const commands::Command& command, resp::Args args, int db, std::string_view address,
            int64_t unix_us);

 private:
  std::vector<Client*> clients_;
  std::unordered_map<const Client*, std::string> senders_;
};

}  // namespace stele::server
