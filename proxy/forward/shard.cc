#include "proxy/forward/shard.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "rdma/stream/fabric_stream.h"

namespace stele::proxy {

Shard::Shard(rdma::stream::Hub& streams, Session& session, int64_t timeout_ns, Pauses& pauses)
    : streams_(streams), session_(session), timeout_ns_(timeout_ns), pauses_(pauses) {
  session_.observe(*this);
}

std::string Shard::unreachable_error(std::string_view why) const {
  if (in_cluster()) {
    const net::Address& primary = session_.address();
    return fmt::format("CLUSTERDOWN shard {} is not served: {}{}", index(),
                       primary.host.empty() ? "" : "server " + primary.text() + ": ", why);
  }
  return fmt::format("ERR server {} is unreachable: {}", session_.address().text(), why);
}

size_t Shard::connect(net::Link& link, int db, resp::Protocol protocol,
                      rdma::stream::RingSize rings) {
  const ControlConnection& control = session_.connection();
  net::Link::Layer layer;
  if (is_stele()) {
    resp::Output login;
    control.write_login(login);
    const rdma::stream::DialOptions options{
        .size = rings, .login = login.take_string(), .timeout_ns = timeout_ns_};
    layer = [&streams = streams_, options](std::unique_ptr<net::Stream> socket) {
      return rdma::stream::dial(streams, std::move(socket), options);
    };
  }
  link.connect(control.endpoint(), timeout_ns_, std::move(layer));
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

void Shard::write_expectation(int64_t& told, resp::Output& requests) const {
  told = session_.map().version();
  resp::write_request(
      requests, {protocol::kCommand, "EXPECT", std::to_string(told), std::to_string(index())});
}

void Shard::take_redirection(std::string_view reply, int64_t told) {
  if (const auto topology = protocol::parse_redirection(reply)) session_.show_map(*topology);
  if (told == session_.map().version()) session_.doubt("it turns commands away");
}

void Shard::on_greeted(Session& session) {
  const std::string endpoint = session.connection().endpoint().text();
  if (std::exchange(last_endpoint_, endpoint) != endpoint) fail_connections("its address changed");
}

void Shard::on_primary_changed(const FormerPrimary& former) { watchdog_.supersede(former); }

void Shard::on_unreachable() {
  // A cluster's server ends sessions as a matter of routine, and one that has died resets the
  // others.
  if (!in_cluster() || session_.connection().silent() || session_.unready_ns() >= timeout_ns_)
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
  for (Connection* connection : connections_) {
    if (!connection->superseded()) connection->fail(why);
  }
}

void Shard::wake_waiters() {
  for (Waiter* waiter : waiters_) waiter->wake(0);
}

Shards::Shards(rdma::stream::Hub& streams, const Config& config, SessionSet& sessions)
    : streams_(streams), config_(config), slots_(sessions.slots()), map_(sessions.map()) {
  sessions.observe(*this);
}

void Shards::on_session_added(Session& session) {
  shards_.push_back(
      std::make_unique<Shard>(streams_, session, config_.server_timeout_ns(), pauses_));
  session.observe(*this);
}

void Shards::on_map_changed() {
  for (const auto& shard : shards_) shard->wake_waiters();
  for (Waiter* waiter : pauses_.held) waiter->wake(0);
}

// A command that may go anywhere waits at only one.
void Shards::on_ready() {
  if (!in_cluster()) return;
  for (const auto& shard : shards_) shard->wake_waiters();
}

bool Shards::all_have_users() const { return std::ranges::all_of(shards_, &Shard::has_users); }

bool Shards::all_mirror() const {
  return std::ranges::all_of(shards_,
                             [](const auto& shard) { return !shard->ready() || shard->mirrors(); });
}

}  // namespace stele::proxy
