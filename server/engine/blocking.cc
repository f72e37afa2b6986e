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
  waits_.emplace(&client, Wait{SavedRequest(command, args), first_key, keys.size(), db, type,
                               deadlines_.emplace(deadline_ns, &client)});
  for (const std::string_view key : keys) waiters_[db].join(client, key);
  start_listening();
}

void Blocking::release(Client& client) {
  client.blocked = false;
  const auto wait = waits_.find(&client);
  if (wait == waits_.end()) return;
  waiters_[wait->second.db].leave_all(client);
  deadlines_.erase(wait->second.deadline);
  waits_.erase(wait);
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
    serve({ready.value().first, ready.value().second}, runner, unix_ms);
  }
}

void Blocking::on_effect(const Effect& effect) {
  if (effect.kind == Effect::Kind::kWritten) return mark_ready(effect.key);
  if (effect.kind != Effect::Kind::kDatabaseArrived) return;
  const int db = effect.key.db;
  for (const auto& [name, waiters] : waiters_[db].names()) mark_ready({db, name});
}

void Blocking::on_commit() {
  committed_ = ready_in_order_.size();
  if (waits_.empty()) stop_listening();
}

void Blocking::mark_ready(Key key) {
  if (waiters_[key.db].members(key.name) == nullptr) return;
  const auto [ready, is_new] = ready_.emplace(key.db, key.name);
  if (is_new) ready_in_order_.push_back(ready);
}

void Blocking::serve(Key key, Runner& runner, int64_t unix_ms) {
  const ClientIndex::Members* waiters = waiters_[key.db].members(key.name);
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

}  // namespace stele::server
