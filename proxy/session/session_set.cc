#include "proxy/session/session_set.h"

#include "common/base/log.h"

namespace stele::proxy {

SessionSet::SessionSet(net::Loop& loop, const Config& config, size_t thread, Endpoints best_first,
                       DescriptorCache& descriptors, Abort abort)
    : config_(config), thread_(thread), abort_(std::move(abort)), slots_(config.servers.size()) {
  const int64_t read_timeout_ns = static_cast<int64_t>(config.read_timeout_ms) * kMillisecond;
  for (auto& endpoint : best_first) {
    drivers_.push_back(std::make_unique<FabricDriver>(loop, std::move(endpoint), read_timeout_ns,
                                                      config.servers.size()));
  }
  ports_.resize(config.servers.size());
  for (size_t shard = 0; shard < config.servers.size(); ++shard) {
    for (const auto& driver : drivers_) {
      ports_[shard].push_back(std::make_unique<FabricPort>(*driver, shard));
    }
    sessions_.push_back(
        std::make_unique<Session>(loop, config, shard, thread, ports_[shard], descriptors));
    sessions_.back()->observe(*this);
  }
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
  if (slots_.claim(session.shard(), greeting.slots) && thread_ == 0 && !slots_.unheard()) {
    warn_of_unserved_slots();
  }
  if (greeting.version == protocol::kProtocolVersion && !session.connection().ever_failed()) {
    require_named_fabric(session);
  }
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
