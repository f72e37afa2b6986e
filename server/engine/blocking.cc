#include "server/engine/blocking.h"

#include <algorithm>
#include <cassert>

namespace stele::server {

void Blocking::block(Client& client, const commands::Command& command, resp::Args args,
                     resp::Args keys, Type type, int64_t deadline_ns) {
  client.blocked = true;
  if (waits_.contains(&client)) return;
  const auto first_key = static_cast<size_t>(keys.data() - args.data());
  assert(first_key < args.size() && first_key + keys.size() <= args.size());
  const int db = client.identity.db;
  Wait wait{SavedRequest(command, args),
            first_key,
            keys.size(),
            db,
            type,
            deadlines_.emplace(deadline_ns, &client),
            nullptr};
  for (const std::string_view key : keys) index_of(wait).join(client, key);
  waits_.emplace(&client, std::move(wait));
  start_listening();
}

void Blocking::set_condition(const Client& client, std::unique_ptr<Condition> condition) {
  Wait& wait = waits_.at(&client);
  assert(wait.type == Type::kStream && wait.condition == nullptr);
  wait.condition = std::move(condition);
}

void Blocking::release(Client& client) {
  client.blocked = false;
  const auto wait = waits_.find(&client);
  if (wait == waits_.end()) return;
  index_of(wait->second).leave_all(client);
  deadlines_.erase(wait->second.deadline);
  waits_.erase(wait);
}

void Blocking::wake_readers(Key key) {
  if (readers_[key.db].members(key.name) != nullptr) mark_ready(key);
}

int64_t Blocking::next_deadline_ns() const {
  return deadlines_.empty() ? kNever : deadlines_.begin()->first;
}

Client* Blocking::overdue(int64_t now_ns) const {
  return next_deadline_ns() <= now_ns ? deadlines_.begin()->second : nullptr;
}

void Blocking::serve_ready_keys(Runner& runner, int64_t unix_ms) {
  // Serving BLMOVE makes more keys ready.
  while (has_ready_keys()) {
    const auto ready = ready_.extract(ready_in_order_.front());
    ready_in_order_.pop_front();
    --committed_;
    const Key key{ready.value().first, ready.value().second};
    serve_takers(key, runner, unix_ms);
    serve_readers(key, runner, unix_ms);
  }
}

void Blocking::on_effect(const Effect& effect) {
  const int db = effect.key.db;
  if (effect.kind == Effect::Kind::kWritten && takers_[db].members(effect.key.name) != nullptr) {
    mark_ready(effect.key);
  } else if (!effect.concerns_database()) {
    wake_readers(effect.key);
  } else {
    const bool arrived = effect.kind == Effect::Kind::kDatabaseArrived;
    for (const auto& [name, clients] : (arrived ? takers_ : readers_)[db].names()) {
      mark_ready({db, name});
    }
  }
}

void Blocking::on_commit() {
  committed_ = ready_in_order_.size();
  if (waits_.empty()) stop_listening();
}

void Blocking::mark_ready(Key key) {
  const auto [ready, is_new] = ready_.emplace(key.db, key.name);
  if (is_new) ready_in_order_.push_back(ready);
}

void Blocking::serve_takers(Key key, Runner& runner, int64_t unix_ms) {
  const ClientIndex::Members* waiters = takers_[key.db].members(key.name);
  if (waiters == nullptr) return;
  std::vector<std::string_view> args;
  auto next = waiters->begin();
  // Counted, because the list itself goes with its last member.
  for (size_t left = waiters->size(); left > 0; --left) {
    const Update update(store_, unix_ms);
    const Entry* entry = store_.find(key, Lookup::kPeek);
    if (entry == nullptr) return;
    Client& client = **next++;
    const Wait& wait = waits_.at(&client);
    if (entry->type() != wait.type) continue;
    // The client is served from the key that became ready, whatever its other keys hold by now.
    args.assign(wait.request.args().begin(), wait.request.args().end());
    std::fill_n(&args[wait.first_key], wait.key_count, key.name);
    runner.retry(client, wait.request.command(), args);
  }
}

void Blocking::serve_readers(Key key, Runner& runner, int64_t unix_ms) {
  const ClientIndex::Members* readers = readers_[key.db].members(key.name);
  if (readers == nullptr) return;
  // Most of a group's consumers find that the first has taken the entry, so they share a look-up.
  std::optional<Update> update;
  const Entry* entry = nullptr;
  auto next = readers->begin();
  for (size_t left = readers->size(); left > 0; --left) {
    if (!update) {
      update.emplace(store_, unix_ms);
      entry = store_.find(key, Lookup::kPeek);
    }
    Client& client = **next++;
    const Wait& wait = waits_.at(&client);
    if (!wait.condition->is_met(key.name, entry)) continue;
    turn_.emplace(Turn{*wait.condition, key});
    runner.retry(client, wait.request.command(), wait.request.args());
    assert(!client.blocked);
    turn_.reset();
    update.reset();
  }
}

}  // namespace stele::server
