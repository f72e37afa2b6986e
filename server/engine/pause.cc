#include "server/engine/pause.h"

#include <algorithm>
#include <utility>

#include "server/engine/requests.h"

namespace stele::server {

void Pause::request(Level level, int64_t duration_ns) {
  wanted_ = std::max(wanted_, level);
  requested_ns_ = std::max(requested_ns_, duration_ns);
}

void Pause::await_proxies(Client& client) {
  awaits_proxies_ = true;
  if (!std::exchange(client.awaits_proxies, true)) callers_.push_back(&client);
}

void Pause::on_proxies_obey(int64_t now_ns) {
  awaits_proxies_ = false;
  level_ = wanted_;
  ends_ns_ = std::max(ends_ns_, now_ns + std::exchange(requested_ns_, 0));
  for (Client* caller : std::exchange(callers_, {})) {
    caller->awaits_proxies = false;
    caller->wake();
  }
}

void Pause::end_if_due(int64_t now_ns) {
  if (level_ != Level::kNone && !awaits_proxies_ && now_ns >= ends_ns_) end();
}

void Pause::end() {
  wanted_ = level_ = Level::kNone;
  requested_ns_ = ends_ns_ = 0;
  for (Client* client : std::exchange(held_, {})) {
    client->paused = false;
    client->wake();
  }
}

bool Pause::judge(const Client& client, const commands::Command& command, resp::Args args,
                  const Scripts& scripts) const {
  return !client.monitoring && (level_ == Level::kAll || may_write(client, command, args, scripts));
}

void Pause::hold(Client& client) {
  if (!std::exchange(client.paused, true)) held_.push_back(&client);
}

void Pause::forget(Client& client) {
  if (std::exchange(client.paused, false)) std::erase(held_, &client);
  if (std::exchange(client.awaits_proxies, false)) std::erase(callers_, &client);
}

}  // namespace stele::server
