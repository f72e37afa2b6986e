#include "server/engine/notifications.h"

#include <fmt/core.h>

namespace stele::server {

void Notifications::publish(std::string_view event, Key key) {
  if (events_.has(Event::kKeyspace)) {
    channels_.publish(fmt::format("__keyspace@{}__:{}", key.db, key.name), event);
  }
  if (events_.has(Event::kKeyevent)) {
    channels_.publish(fmt::format("__keyevent@{}__:{}", key.db, event), key.name);
  }
}

}  // namespace stele::server
