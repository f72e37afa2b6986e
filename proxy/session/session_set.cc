#include "proxy/session/session_set.h"

#include "common/base/log.h"

namespace stele::proxy {

SessionSet::SessionSet(net::Loop& loop, const Config& config, size_t thread, Endpoints best_first,
                       DescriptorCache& descriptors, Abort abort)
    : loop_(loop),
      config_(config),
      thread_(thread),
      descriptors_(descriptors),
      abort_(std::move(abort)),
      slots_(config.servers.size()) {
  const int64_t read_timeout_ns = static_cast<int64_t>(config.read_timeout_ms) * kMillisecond;
  for (auto& endpoint : best_first) {
    drivers_.push_back(std::make_unique<FabricDriver>(loop, std::move(endpoint), read_timeout_ns,
                                                      config.servers.size()));
  }
  while (size() < config.servers.size()) add_session();
}

void SessionSet::observe(Observer& observer) {
  observers_.push_back(&observer);
  for (const auto& session : sessions_) observer.on_session_added(*session);
}

rdma::ReadCounts SessionSet::read_counts() const {
  rdma::ReadCounts sum;
  for (const auto& driver : drivers_) sum += driver->reader().counts();
  return sum;
}

void SessionSet::reset_read_counts() {
  for (const auto& driver : drivers_) driver->reader().reset_counts();
}

void SessionSet::cancel_reads() {
  for (const auto& driver : drivers_) driver->reader().cancel_all();
}

void SessionSet::on_greeted(Session& session) {
  const protocol::Greeting& greeting = session.connection().greeting();
  if (!map_.followed() && slots_.claim(session.shard(), greeting.slots) && thread_ == 0 &&
      !slots_.unheard()) {
    warn_of_unserved_slots();
  }
  // A primary that comes later must not end a proxy that is in service.
  const bool at_start = !session.connection().ever_failed() && map_.changes() <= 1;
  if (greeting.version == protocol::kProtocolVersion && at_start) require_named_fabric(session);
}

void SessionSet::on_map(Session& session, const protocol::Topology& topology) {
  if (!map_.precedes(topology)) return;
  if (!map_.followed()) {
    for (const auto& other : sessions_) {
      if (other.get() == &session || !other->connection().greeted()) continue;
      return on_mixed_servers(
          fmt::format("server {} belongs to a cluster, and server {} to none",
                      session.address().text(), other->address().text()),
          !session.connection().ever_failed() && !other->connection().ever_failed());
    }
    search_.emplace(loop_, config_, map_, session.connection().server(),
                    /*checks_seeds=*/thread_ == 0, static_cast<MapSearch::Owner&>(*this));
  }
  adopt(topology);
}

void SessionSet::on_unready() {
  if (search_) search_->begin();
}

void SessionSet::adopt(const protocol::Topology& topology) {
  const bool afresh = !map_.created() || !map_.precedes(topology);
  const uint64_t moves = map_.moves();
  map_.take(topology);
  if (afresh && thread_ == 0) {
    map_.created() ? log::info("following cluster {}", topology.cluster_id)
                   : log::warning("the servers' cluster has not been created; waiting for it");
  }
  while (size() < map_.topology().shards.size()) add_session();
  for (const auto& driver : drivers_) driver->reader().set_servers(size());
  if (map_.moves() != moves) slots_.assign(map_.topology());
  for (const auto& session : sessions_) session->follow_map(search_->seed(), afresh);
  search_->begin();
  for (Observer* observer : observers_) observer->on_map_changed();
}

void SessionSet::on_mixed_servers(const std::string& how, bool at_start) {
  constexpr size_t kMaxReportedMixes = 64;
  const std::string error = fmt::format(
      "--server must name the servers of one cluster, or only servers of none: {}", how);
  if (at_start && abort_) return abort_(error);
  if (reported_mixes_.size() == kMaxReportedMixes) reported_mixes_.clear();
  if (thread_ == 0 && reported_mixes_.insert(how).second) log::warning("{}", error);
}

void SessionSet::add_session() {
  const size_t shard = size();
  auto& ports = ports_.emplace_back();
  for (const auto& driver : drivers_) ports.push_back(std::make_unique<FabricPort>(*driver, shard));
  Session& session = *sessions_.emplace_back(
      std::make_unique<Session>(loop_, config_, map_, shard, thread_, ports, descriptors_));
  session.observe(*this);
  for (Observer* observer : observers_) observer->on_session_added(session);
}

void SessionSet::warn_of_unserved_slots() const {
  if (const protocol::SlotSet gap = slots_.slots_of(protocol::SlotMap::kNobody); gap.any()) {
    log::warning("gap: no server owns slots {}, so their keys are refused",
                 protocol::format_slots(gap));
  }
  if (const protocol::SlotSet overlap = slots_.slots_of(protocol::SlotMap::kContested);
      overlap.any()) {
    log::warning("overlap: more than one server owns slots {}, so their keys are refused",
                 protocol::format_slots(overlap));
  }
}

void SessionSet::require_named_fabric(const Session& session) const {
  if (config_.fabric == "auto" || drivers_.empty() || !abort_) return;
  std::string names;
  for (const std::string& name : session.connection().greeting().fabrics) {
    for (const auto& driver : drivers_) {
      if (driver->endpoint().name() == name) return;
    }
    names.append(" ").append(name);
  }
  abort_(fmt::format("--fabric {}: server {} does not offer it; it offers:{}", config_.fabric,
                     session.address().text(), names.empty() ? " none" : names));
}

}  // namespace stele::proxy
