// Keyspace notifications. Commands name their own events; expiry and eviction are heard from the
// journal.
#pragma once

#include "server/config/events.h"
#include "server/engine/channels.h"
#include "server/store/store.h"

namespace stele::server {

class Notifications {
 public:
  // Both must outlive it.
  Notifications(const EventSet& events, Channels& channels)
      : events_(events), channels_(channels) {}

  bool wanted(Event kind) const { return events_.has(kind); }
  void send(Event kind, std::string_view event, Key key) {
    if (wanted(kind)) [[unlikely]] {
      publish(event, key);
    }
  }

 private:
  void publish(std::string_view event, Key key);

  const EventSet& events_;
  Channels& channels_;
};

}  // namespace stele::server
