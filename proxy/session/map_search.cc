#include "proxy/session/map_search.h"

#include <fmt/core.h>

#include <algorithm>

namespace stele::proxy {
namespace {

// A routine interruption is over before the first.
constexpr int64_t kSearchTickNs = 50 * kMillisecond;
// A seed's name may have led to a server that is itself cut off, so it is dialled anew this often.
constexpr int64_t kSeedVisitNs = 2 * kSecond;
constexpr int64_t kAbandonedNs = kSecond;

}  // namespace

MapSearch::MapSearch(net::Loop& loop, const Config& config, const ClusterMap& map,
                     ServerConfig seed, bool checks_seeds, Owner& owner)
    : loop_(loop),
      config_(config),
      map_(map),
      seed_(std::move(seed)),
      owner_(owner),
      timer_(loop.timer([this] { tick(); })) {
  for (const ServerConfig& other : config.servers) {
    if (checks_seeds) unchecked_seeds_.insert(other.address.text());
  }
  unchecked_seeds_.erase(seed_.address.text());
}

void MapSearch::begin() {
  if (std::exchange(running_, true)) return;
  confirmed_ns_ = loop_.now_ns();
  timer_->start(kSearchTickNs);
}

void MapSearch::tick() {
  const int64_t now_ns = loop_.now_ns();
  const auto is_served = [this](size_t shard) { return owner_.is_served(shard); };
  if (std::ranges::any_of(map_.shards_with_slots(), is_served)) confirmed_ns_ = now_ns;
  for (const auto& [address, source] : sources_) {
    const ControlConnection& connection = source.scout->connection();
    if (connection.greeted() || connection.ever_failed()) unchecked_seeds_.erase(address);
  }

  const std::map<std::string, ServerConfig> wanted = servers_to_ask();
  std::erase_if(sources_, [&](const auto& entry) {
    const auto& [address, source] = entry;
    return !wanted.contains(address) ||
           (is_seed(*source.scout) && source.scout->connection().greeted() &&
            now_ns - source.since_ns >= kSeedVisitNs);
  });
  for (const auto& [address, server] : wanted) {
    if (sources_.contains(address)) continue;
    sources_[address] = {
        std::make_unique<Scout>(loop_, config_, server, static_cast<Scout::Owner&>(*this)), now_ns};
  }
  running_ = !sources_.empty();
  if (running_) timer_->start(kSearchTickNs);
}

std::map<std::string, ServerConfig> MapSearch::servers_to_ask() const {
  std::map<std::string, ServerConfig> servers;
  bool all_served = true;
  for (const size_t shard : map_.shards_with_slots()) {
    if (owner_.is_served(shard)) continue;
    all_served = false;
    const std::vector<protocol::ServerAddress>& members = map_.shard(shard).servers;
    for (size_t i = 1; i < members.size(); ++i) {
      const ServerConfig replica = seed_.peer(members[i]);
      if (replica.address.port != 0) servers[replica.address.text()] = replica;
    }
  }
  for (const ServerConfig& seed : config_.servers) {
    const std::string address = seed.address.text();
    if (!all_served || unchecked_seeds_.contains(address)) servers[address] = seed;
  }
  return servers;
}

void MapSearch::on_map(const Scout& scout, const protocol::Topology& topology) {
  if (topology.cluster_id.empty()) return;
  const int64_t now_ns = loop_.now_ns();
  const bool same_cluster = topology.cluster_id == map_.topology().cluster_id;
  const bool abandoned = is_seed(scout) && now_ns - confirmed_ns_ >= kAbandonedNs;
  if (same_cluster && topology.version == map_.version()) {
    confirmed_ns_ = now_ns;
  } else if (map_.precedes(topology) || abandoned) {
    confirmed_ns_ = now_ns;
    owner_.adopt(topology);
  } else if (!same_cluster && is_seed(scout)) {
    report(scout, "belongs to another, " + topology.cluster_id);
  }
}

void MapSearch::on_no_cluster(const Scout& scout) {
  if (is_seed(scout)) report(scout, "belongs to none");
}

bool MapSearch::is_seed(const Scout& scout) const {
  return std::ranges::any_of(config_.servers, [&](const ServerConfig& seed) {
    return seed.address.text() == scout.connection().server().address.text();
  });
}

void MapSearch::report(const Scout& seed, std::string_view what_it_is) {
  const std::string address = seed.connection().server().address.text();
  const std::string& id = map_.topology().cluster_id;
  owner_.on_mixed_servers(
      fmt::format("this proxy follows {}, and server {} {}",
                  id.empty() ? "a cluster" : "cluster " + id, address, what_it_is),
      unchecked_seeds_.contains(address) && !seed.connection().ever_failed());
}

}  // namespace stele::proxy
