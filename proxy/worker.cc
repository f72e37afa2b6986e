#include "proxy/worker.h"

#include <algorithm>

#include "common/base/log.h"

namespace stele::proxy {
namespace {

constexpr size_t kMaxSpareRuns = 64;

}  // namespace

struct Worker::Visit {
  std::function<void(Worker&)> each;
  std::function<void(Client&)> done;
  uint64_t client_id;
  size_t visited = 0;
};

Worker::Worker(net::Loop& loop, WorkerGroup& fleet,
               std::vector<std::unique_ptr<rdma::Endpoint>> best_first)
    : loop_(loop),
      fleet_(fleet),
      index_(fleet.workers.size()),
      started_ns_(loop.now_ns()),
      slots_(config().servers.size()),
      reply_memory_(config().zero_copy),
      housekeeping_(loop.timer([this] { keep_house(); })),
      near_cache_(config().near_cache_bytes / config().threads),
      descriptors_(config().descriptor_cache_bytes / config().threads) {
  fleet.workers.push_back(this);
  const int64_t read_timeout_ns = static_cast<int64_t>(config().read_timeout_ms) * kMillisecond;
  for (auto& endpoint : best_first) {
    ports_.push_back(std::make_unique<FabricPort>(loop, std::move(endpoint), read_timeout_ns));
  }
  for (const ServerConfig& server : config().servers) {
    shards_.push_back(std::make_unique<Shard>(*this, shards_.size(), server));
  }
  housekeeping_->start(kSecond);
}

Worker::~Worker() {
  // The runs' batches go before the sessions that would otherwise look through them.
  for (const auto& port : ports_) port->reader().cancel_all();
}

void Worker::accept(std::unique_ptr<net::Stream> stream) {
  if (!connection::admit(*stream, config().connections, fleet_.clients++)) {
    --fleet_.clients;
    ++stats_.rejected_connections;
    return;
  }
  ++stats_.connections;
  const uint64_t id = ++fleet_.next_client_id;
  clients_.emplace(id, new Client(*this, std::move(stream), id));
}

void Worker::release(Client& client) {
  --fleet_.clients;
  clients_.erase(client.identity().id);
}

Client* Worker::find_client(uint64_t id) {
  const auto found = clients_.find(id);
  return found == clients_.end() ? nullptr : found->second.get();
}

void Worker::visit_all(Client& client, std::function<void(Worker&)> each,
                       std::function<void(Client&)> done) {
  client.suspend();
  continue_visit(
      std::make_shared<Visit>(Visit{std::move(each), std::move(done), client.identity().id}));
}

void Worker::continue_visit(const std::shared_ptr<Visit>& visit) {
  if (visit->visited == fleet_.workers.size()) {
    if (Client* client = find_client(visit->client_id)) {
      visit->done(*client);
      client->resume();
    }
    return;
  }
  visit->each(*this);
  ++visit->visited;
  // Going once round the ring ends at the worker that began.
  Worker* next = fleet_.workers[(index_ + 1) % fleet_.workers.size()];
  next->loop_.post([next, visit] { next->continue_visit(visit); });
}

ReadRun& Worker::spare_run() {
  if (spare_runs_.empty()) {
    spare_runs_.push_back(runs_.emplace_back(std::make_unique<ReadRun>(*this)).get());
  }
  return *spare_runs_.back();
}

ReadRun& Worker::take_spare_run() {
  ReadRun& run = spare_run();
  spare_runs_.pop_back();
  return run;
}

void Worker::claim_slots(size_t shard, const protocol::SlotSet& slots) {
  if (!slots_.claim(shard, slots) || index_ != 0 || slots_.unheard()) return;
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

void Worker::require_named_fabric(const net::Address& server,
                                  const std::vector<std::string>& offered, bool at_start) {
  if (config().fabric == "auto" || ports_.empty() || !at_start || !fleet_.abort) return;
  std::string names;
  for (const std::string& name : offered) {
    for (const auto& port : ports_) {
      if (port->endpoint().name() == name) return;
    }
    names.append(" ").append(name);
  }
  fleet_.abort(fmt::format("--fabric {}: server {} does not offer it; it offers:{}",
                           config().fabric, server.text(), names.empty() ? " none" : names));
}

void Worker::reset_stats() {
  stats_ = {};
  for (const auto& port : ports_) port->reader().reset_counts();
}

void Worker::keep_house() {
  housekeeping_->start(kSecond);
  Block::trim_pool();
  for (const auto& shard : shards_) shard->trim();
  if (spare_runs_.size() > kMaxSpareRuns && spare_runs_.size() == runs_.size()) {
    spare_runs_.clear();
    runs_.clear();
  }
  if (config().connections.timeout_seconds == 0) return;
  const int64_t now_ns = loop_.now_ns();
  for (const auto& [id, client] : clients_) client->close_if_idle(now_ns);
}

}  // namespace stele::proxy
