#include "server/engine/notifications.h"

#include <fmt/core.h>

namespace stele::server {

Notifications::Notifications(Store& store, EventSet events, Channels& channels,
                             Client* const& actor)
    : Listener(store.journal()), store_(store), channels_(channels), actor_(actor) {
  configure(events);
}

void Notifications::configure(EventSet events) {
  events_ = events;
  store_.set_observer(events.has(Event::kNew) || events.has(Event::kKeyMiss) ? this : nullptr);
  if (events.has_channels()) start_listening();
}

void Notifications::on_effect(const Effect& effect) {
  if (effect.kind == Effect::Kind::kExpired) send(Event::kExpired, "expired", effect.key);
  if (effect.kind == Effect::Kind::kEvicted) send(Event::kEvicted, "evicted", effect.key);
}

void Notifications::on_commit() {
  if (!held_.empty()) held_for_->output().splice(held_);
  if (!events_.has_channels()) stop_listening();
}

void Notifications::publish(std::string_view event, Key key) {
  if (held_.empty()) held_for_ = actor_;
  const Channels::Held held{held_for_, &held_};
  if (events_.has(Event::kKeyspace)) {
    channels_.publish(fmt::format("__keyspace@{}__:{}", key.db, key.name), event, held);
  }
  if (events_.has(Event::kKeyevent)) {
    channels_.publish(fmt::format("__keyevent@{}__:{}", key.db, event), key.name, held);
  }
}

}  // namespace stele::server
