// CLIENT PAUSE: how long it lasts, and who waits for it.
//
// A pause is first only wanted. It begins once the proxies have obeyed, and its caller is answered
// only then, so whatever they still had under way came before it.
//
// A client must be forgotten before it is destroyed.
#pragma once

#include <vector>

#include "common/protocol/restriction.h"
#include "server/engine/client.h"
#include "server/scripting/scripts.h"

namespace stele::server {

class Pause {
 public:
  using Level = protocol::Pause;

  // As in Redis, the stricter level and the later end hold.
  void request(Level level, int64_t duration_ns);
  // Holds the client's reply until on_proxies_obey().
  void await_proxies(Client& client);
  bool awaits_proxies() const { return awaits_proxies_; }
  void on_proxies_obey(int64_t now_ns);

  Level wanted() const { return wanted_; }
  Level level() const { return level_; }
  // Meaningful while there is a level().
  int64_t ends_ns() const { return ends_ns_; }
  void end_if_due(int64_t now_ns);
  void end();

  // Whether a request must wait.
  bool holds(const Client& client, const commands::Command& command, resp::Args args,
             const Scripts& scripts) const {
    return level_ != Level::kNone && judge(client, command, args, scripts);
  }
  // The client is woken when the pause ends.
  void hold(Client& client);
  size_t held() const { return held_.size(); }
  void forget(Client& client);

 private:
  bool judge(const Client& client, const commands::Command& command, resp::Args args,
             const Scripts& scripts) const;

  Level wanted_ = Level::kNone;
  Level level_ = Level::kNone;
  int64_t requested_ns_ = 0;  // the length of what has not begun
  int64_t ends_ns_ = 0;
  bool awaits_proxies_ = false;
  std::vector<Client*> callers_;
  std::vector<Client*> held_;  // oldest first
};

}  // namespace stele::server
