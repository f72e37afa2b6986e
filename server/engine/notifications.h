// Keyspace notifications. Commands name their own events; the rest are heard from the store, to
// which it listens only while any are on.
#pragma once

#include "server/config/events.h"
#include "server/engine/channels.h"
#include "server/store/store.h"

namespace stele::server {

class Notifications final : Journal::Listener, Store::Observer {
 public:
  // `actor` is the client whose command is running, or null. All but `events` must outlive it.
  Notifications(Store& store, EventSet events, Channels& channels, Client* const& actor);
  ~Notifications() { store_.set_observer(nullptr); }

  void configure(EventSet events);

  bool wanted(Event kind) const { return events_.has(kind); }
  void send(Event kind, std::string_view event, Key key) {
    if (wanted(kind)) [[unlikely]] {
      publish(event, key);
    }
  }

 private:
  void on_effect(const Effect& effect) override;
  void on_commit() override;
  void on_created(Key key) override { send(Event::kNew, "new", key); }
  void on_missed(Key key) override { send(Event::kKeyMiss, "keymiss", key); }

  void publish(std::string_view event, Key key);

  Store& store_;
  Channels& channels_;
  Client* const& actor_;
  EventSet events_;
  // What the actor is sent waits here until its reply is whole.
  resp::Output held_;
  Client* held_for_ = nullptr;
};

}  // namespace stele::server
