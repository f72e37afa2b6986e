#include "proxy/forward/shard.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace stele::proxy {

Shard::Shard(net::Loop& loop, Session& session, int64_t timeout_ns, Pauses& pauses)
    : loop_(loop), session_(session), timeout_ns_(timeout_ns), pauses_(pauses) {
  session_.observe(*this);
}

std::string Shard::unreachable_error(std::string_view why) const {
  return fmt::format("ERR server {} is unreachable: {}", session_.address().text(), why);
}

size_t Shard::connect(net::Link& link, int db, resp::Protocol protocol) {
  const ControlConnection& control = session_.connection();
  link.connect(control.endpoint(), timeout_ns_);
  size_t replies = 0;
  const auto send = [&](std::initializer_list<std::string_view> words) {
    resp::write_request(link.output(), words);
    ++replies;
  };
  if (control.write_login(link.output())) ++replies;
  if (is_stele()) return replies;
  if (protocol == resp::Protocol::kResp3) send({"HELLO", "3"});
  if (db != 0) send({"SELECT", std::to_string(db)});
  return replies;
}

void Shard::act_as(std::string_view user, resp::Output& requests) const {
  if (user != own_user() && has_users())
    resp::write_request(requests, {protocol::kCommand, "AS", user});
}

void Shard::on_greeted(Session& session) {
  const std::string endpoint = session.connection().endpoint().text();
  if (std::exchange(last_endpoint_, endpoint) != endpoint) fail_connections("its address changed");
}

void Shard::on_unreachable() {
  fail_connections(session_.connection().failure());
  wake_waiters();
}

void Shard::on_pause_changed(const std::shared_ptr<void>& unfinished) {
  const bool paused = pause() != protocol::Pause::kNone;
  if (std::exchange(paused_, paused)) --pauses_.shards;
  if (paused) {
    ++pauses_.shards;
    for (Connection* connection : connections_) connection->drain(unfinished);
  }
  for (Waiter* waiter : pauses_.held) waiter->wake(0);
}

void Shard::fail_connections(std::string_view why) {
  for (Connection* connection : connections_) connection->fail(why);
}

void Shard::wake_waiters() {
  for (Waiter* waiter : waiters_) waiter->wake(0);
}

Shards::Shards(net::Loop& loop, const SessionSet& sessions, int64_t timeout_ns)
    : slots_(sessions.slots()) {
  for (size_t index = 0; index < sessions.size(); ++index) {
    shards_.push_back(std::make_unique<Shard>(loop, sessions[index], timeout_ns, pauses_));
  }
}

bool Shards::all_have_users() const { return std::ranges::all_of(shards_, &Shard::has_users); }

bool Shards::all_mirror() const {
  return std::ranges::all_of(shards_,
                             [](const auto& shard) { return !shard->ready() || shard->mirrors(); });
}

}  // namespace stele::proxy
