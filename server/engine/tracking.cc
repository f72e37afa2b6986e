#include "server/engine/tracking.h"

#include <cassert>
#include <utility>

namespace stele::server {
namespace {

constexpr size_t kTrackingStepKeys = 256;

}  // namespace

void Tracking::start(Client& client, const connection::TrackingMode& mode, resp::Args prefixes) {
  assert(mode.on && (mode.broadcast || prefixes.empty()));
  const auto [place, is_new] = trackers_.try_emplace(&client);
  Tracker& tracker = place->second;
  if (is_new) by_serial_.emplace(tracker.serial = ++last_serial_, &client);
  client.tracking = mode;
  for (const std::string_view prefix : prefixes) {
    broadcasts_[*tracker.prefixes.emplace(prefix).first].clients.insert(&client);
  }
  start_listening();
}

void Tracking::stop(Client& client) {
  if (!std::exchange(client.tracking, {}).on) return;
  const Tracker tracker = std::move(trackers_.extract(&client).mapped());
  by_serial_.erase(tracker.serial);
  for (const std::string& prefix : tracker.prefixes) {
    const auto broadcast = broadcasts_.find(prefix);
    broadcast->second.clients.erase(&client);
    if (broadcast->second.clients.empty()) broadcasts_.erase(broadcast);
  }
  if (!trackers_.empty()) return;
  keys_.clear();
  invalidations_.clear();
  flushed_ = false;
  stop_listening();
}

const Tracking::Prefixes& Tracking::prefixes_of(const Client& client) const {
  static const Prefixes kNone;
  return client.tracking.on ? trackers_.at(&client).prefixes : kNone;
}

void Tracking::set_reachable(Client& client, bool reachable) {
  if (std::exchange(client.reachable, reachable) == reachable) return;
  const auto id = static_cast<int64_t>(client.identity.id);
  if (reachable) {
    reachable_[id] = &client;
  } else if (const auto known = reachable_.find(id);
             known != reachable_.end() && known->second == &client) {
    reachable_.erase(known);
  }
}

void Tracking::on_script(const Client& caller, const commands::Command& command, resp::Args args) {
  script_keys_.clear();
  if (!caller.tracking.remembers_keys()) return;
  commands::find_keys(command, args, key_positions_);
  for (const size_t position : key_positions_) script_keys_.push_back(args[position]);
}

void Tracking::on_command_done(const Client& client, const commands::Command& command,
                               resp::Args args) {
  const Client& reader = scripts_.running() ? *scripts_.caller() : client;
  if (!command.has(commands::kReadOnly) || !reader.tracking.remembers_keys()) return;
  if (scripts_.running()) {
    // For a script's read, Redis 7.0 remembers the keys that the script declared, and no others.
    for (const std::string_view key : script_keys_) remember(reader, key);
    return;
  }
  commands::find_keys(command, args, key_positions_);
  for (const size_t position : key_positions_) remember(reader, args[position]);
}

void Tracking::remember(const Client& client, std::string_view key) {
  keys_.add(key, trackers_.at(&client).serial,
            [this](uint64_t serial) { return !by_serial_.contains(serial); });
  // One for one, so that the bound holds under any load.
  if (keys_.exceeds(config_.tracking_table_max_keys))
    invalidations_.push_back({keys_.take_any(), nullptr});
  if (!journal_.open()) send_invalidations();
}

void Tracking::step() {
  assert(!journal_.open());
  keys_.free_garbage(kTrackingStepKeys);
  while (invalidations_.size() < kTrackingStepKeys &&
         keys_.exceeds(config_.tracking_table_max_keys)) {
    invalidations_.push_back({keys_.take_any(), nullptr});
  }
  send_invalidations();
}

void Tracking::on_effect(const Effect& effect) {
  if (effect.concerns_database()) {
    if (effect.kind == Effect::Kind::kDatabaseLeaving) keys_.clear();
    flushed_ = true;
    return;
  }
  // Expiry and eviction are nobody's doing, so NOLOOP does not hide them.
  const bool commanded =
      effect.kind == Effect::Kind::kWritten || effect.kind == Effect::Kind::kDeleted;
  const Client* writer = commanded ? actor_ : nullptr;
  const std::string_view key = effect.key.name;
  for (auto& [prefix, broadcast] : broadcasts_) {
    if (!key.starts_with(prefix)) continue;
    // Here Redis does not take a script's writes for its caller's.
    broadcast.changes.insert_or_assign(std::string(key), scripts_.running() ? nullptr : writer);
    any_broadcast_ = true;
  }
  if (TrackedKeys::Item item = keys_.take(key); !item.readers.empty()) {
    invalidations_.push_back({std::move(item), writer});
  }
}

void Tracking::on_commit() {
  send_invalidations();
  if (std::exchange(flushed_, false)) invalidate_all();
  if (!std::exchange(any_broadcast_, false)) return;
  for (auto& [prefix, broadcast] : broadcasts_) send_broadcast(broadcast);
}

void Tracking::invalidate_all() {
  for (const auto& [serial, client] : by_serial_) send(*client, std::nullopt);
}

void Tracking::send_invalidations() {
  for (const auto& [item, writer] : std::exchange(invalidations_, {})) {
    const std::string_view key = item.key;
    for (const uint64_t serial : item.readers) {
      const auto reader = by_serial_.find(serial);
      if (reader == by_serial_.end()) continue;
      Client& client = *reader->second;
      if (!client.tracking.no_loop || &client != writer) send(client, resp::Args(&key, 1));
    }
  }
}

void Tracking::send_broadcast(Broadcast& broadcast) {
  if (broadcast.changes.empty()) return;
  std::vector<std::string_view> keys;
  for (Client* client : broadcast.clients) {
    keys.clear();
    for (const auto& [key, writer] : broadcast.changes) {
      if (!client->tracking.no_loop || client != writer) keys.push_back(key);
    }
    if (!keys.empty()) send(*client, keys);
  }
  broadcast.changes.clear();
}

void Tracking::send(Client& client, std::optional<resp::Args> keys) {
  const int64_t redirect = client.tracking.redirect;
  if (redirect != 0 && !reaches(redirect)) {
    client.tracking.broken_redirect = true;
    resp::Writer push = client.writer();
    if (!push.resp3()) return;
    push.push(2);
    push.bulk("tracking-redir-broken");
    push.integer(redirect);
    return client.wake();
  }
  Client& target = redirect != 0 ? *reachable_.at(redirect) : client;
  resp::Writer push = target.writer();
  if (push.resp3()) {
    push.push(2);
    push.bulk("invalidate");
  } else if (redirect != 0 && target.subscribed()) {
    push.push(3);
    push.bulk("message");
    push.bulk("__redis__:invalidate");
  } else {
    return;
  }
  keys ? push.words(*keys) : push.null();
  target.wake();
}

}  // namespace stele::server
