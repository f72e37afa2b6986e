#include "proxy/shard.h"

#include <fmt/core.h>

#include "proxy/client.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

constexpr size_t kMostIdleTunnels = 128;

}  // namespace

Shard::Shard(Worker& worker, size_t index, const ServerConfig& server)
    : worker_(worker), index_(index), server_(server), session_(worker, server, *this) {}

net::Loop& Shard::loop() { return worker_.loop(); }

std::string Shard::unreachable_error(std::string_view why) const {
  return fmt::format("ERR server {} is unreachable: {}", address().text(), why);
}

Upstream& Shard::upstream(int db, resp::Protocol protocol, Lane lane) {
  const size_t kind = static_cast<size_t>(lane) * 2 + (protocol == resp::Protocol::kResp3 ? 1 : 0);
  std::unique_ptr<Upstream>& upstream = upstreams_[kind * door::kDatabases + db];
  if (!upstream) upstream = std::make_unique<Upstream>(*this, db, protocol, lane);
  return *upstream;
}

std::unique_ptr<Tunnel> Shard::take_tunnel() {
  while (!idle_tunnels_.empty()) {
    std::unique_ptr<Tunnel> tunnel = std::move(idle_tunnels_.back());
    idle_tunnels_.pop_back();
    if (tunnel->reusable()) return tunnel;
  }
  return std::make_unique<Tunnel>(*this);
}

void Shard::return_tunnel(std::unique_ptr<Tunnel> tunnel) {
  tunnel->set_client(nullptr);
  if (tunnel->reusable() && idle_tunnels_.size() < kMostIdleTunnels) {
    idle_tunnels_.push_back(std::move(tunnel));
  }
}

void Shard::trim() {
  const auto surplus = (std::ssize(idle_tunnels_) + 2) / 4;
  idle_tunnels_.erase(idle_tunnels_.begin(), idle_tunnels_.begin() + surplus);
}

size_t Shard::connect(ServerLink& link, int db, resp::Protocol protocol) {
  link.connect(session_.endpoint(), worker_.server_timeout_ns());
  size_t replies = 0;
  const auto send = [&](std::initializer_list<std::string_view> words) {
    resp::write_request(link.output(), words);
    ++replies;
  };
  if (!session_.password().empty()) send({"AUTH", session_.password()});
  if (is_stele()) return replies;
  if (protocol == resp::Protocol::kResp3) send({"HELLO", "3"});
  if (db != 0) send({"SELECT", std::to_string(db)});
  return replies;
}

void Shard::on_greeted() { worker_.claim_slots(index_, session_.greeting().slots); }

void Shard::on_unreachable() {
  // A server that is starting beside the proxy may not be listening yet.
  if (!worker_.just_started()) ++failed_attempts_;
  for (const auto& upstream : upstreams_) {
    if (upstream) upstream->fail(session_.trouble());
  }
  for (Tunnel* tunnel : tunnels_) tunnel->fail();
  wake_waiting();
}

void Shard::wake_waiting() {
  for (const uint64_t id : std::exchange(waiting_, {})) {
    if (Client* client = worker_.find_client(id)) client->wake();
  }
}

}  // namespace stele::proxy
