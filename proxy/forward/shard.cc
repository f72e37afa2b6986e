#include "proxy/forward/shard.h"

#include <fmt/core.h>

#include "common/protocol/databases.h"
#include "proxy/frontend/client.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxIdleTunnels = 128;

}  // namespace

Shard::Shard(Worker& worker, size_t index, const ServerConfig& server)
    : worker_(worker), index_(index), server_(server), session_(worker, server, *this) {}

net::Loop& Shard::loop() { return worker_.loop(); }

std::string Shard::unreachable_error(std::string_view why) const {
  return fmt::format("ERR server {} is unreachable: {}", address().text(), why);
}

Upstream& Shard::upstream(int db, resp::Protocol protocol, Lane lane) {
  const size_t kind = static_cast<size_t>(lane) * 2 + (protocol == resp::Protocol::kResp3 ? 1 : 0);
  std::unique_ptr<Upstream>& upstream = upstreams_[kind * protocol::kDatabases + db];
  if (!upstream) upstream = std::make_unique<Upstream>(*this, db, protocol, lane);
  return *upstream;
}

void Shard::keep_warm(Upstream& upstream, int db, std::string_view key) {
  DescriptorCache& descriptors = worker_.descriptors();
  if (descriptors.size() == 0) return;
  CachedDescriptor* held = descriptors.find(DescriptorCache::hash(db, key));
  if (held == nullptr || !std::exchange(held->read_lately, false)) return;
  // Only a session that the server has leased hears of every retirement from now on.
  const int64_t now_ns = loop().now_ns();
  if (!session_.lease().running(now_ns)) return;

  const Ref<Exchange> exchange(new Exchange);
  exchange->unanswered = exchange->harmless_tail = 1;
  exchange->on_reply = [this, db, key = std::string(key), now_ns,
                        session = session_.lease().session()](std::string_view reply) {
    resp::ReplyReader reader(reply);
    const std::optional<protocol::Fetched> fetched = protocol::parse_fetched(reader);
    protocol::Grant grant{};
    if (fetched && session == session_.lease().session() &&
        protocol::parse_grant(fetched->grant, key.size(), session_.greeting(), grant)) {
      worker_.descriptors().put(DescriptorCache::hold(grant, db, key, session, now_ns));
    }
  };
  upstream.add(exchange);
  resp::write_request(upstream.requests(), {protocol::kCommand, "DESCRIBE", key});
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
  if (tunnel->reusable() && idle_tunnels_.size() < kMaxIdleTunnels) {
    idle_tunnels_.push_back(std::move(tunnel));
  }
}

void Shard::trim() {
  const auto surplus = (std::ssize(idle_tunnels_) + 2) / 4;
  idle_tunnels_.erase(idle_tunnels_.begin(), idle_tunnels_.begin() + surplus);
}

size_t Shard::connect(net::Link& link, int db, resp::Protocol protocol) {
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

void Shard::on_greeted() {
  // Commands must not go on to one server while reads go to another.
  const std::string endpoint = session_.endpoint().text();
  if (std::exchange(last_endpoint_, endpoint) != endpoint) drop_connections("its address changed");
  worker_.claim_slots(index_, session_.greeting().slots);
}

void Shard::on_unreachable() {
  // A server that is starting beside the proxy may not be listening yet.
  if (!worker_.just_started()) ++failed_attempts_;
  drop_connections(session_.trouble());
  wake_waiting();
}

void Shard::drop_connections(std::string_view why) {
  for (const auto& upstream : upstreams_) {
    if (upstream) upstream->fail(why);
  }
  for (Tunnel* tunnel : tunnels_) tunnel->fail();
}

void Shard::wake_waiting() {
  for (const uint64_t id : std::exchange(waiting_, {})) {
    if (Client* client = worker_.find_client(id)) client->wake();
  }
}

}  // namespace stele::proxy
