#include "proxy/worker.h"

#include <cassert>

#include "common/base/log.h"
#include "proxy/config/live_settings.h"

namespace stele::proxy {

struct Worker::Visit {
  net::Loop& origin;
  std::function<void(Thread&)> each;
  std::function<void()> done;
  std::atomic<size_t> parts_left = 1;  // the round itself, and each client that it has killed
};

Worker::Worker(net::Loop& loop, WorkerGroup& group, Endpoints best_first, BypassStats* bypass,
               rdma::stream::Setup writes)
    : loop_(loop),
      group_(group),
      index_(group.workers.size()),
      bypass_(bypass),
      maintenance_timer_(loop.timer([this] { run_maintenance(); })),
      config_(group.config),
      errors_(group.refusals),
      reader_(loop, config_, index_, std::move(best_first), group.abort),
      streams_(loop, std::move(writes)),
      shards_(streams_, config_, reader_.sessions()),
      upstreams_(errors_),
      uploader_(config_, shards_) {
  group.workers.push_back(this);
  maintenance_timer_->start(kSecond);
}

void Worker::accept(std::unique_ptr<net::Stream> stream) {
  if (!connection::admit(*stream, config_.connections, *users_.users().default_user(),
                         group_.clients++)) {
    --group_.clients;
    ++stats_.rejected_connections;
    return;
  }
  ++stats_.connections;
  const uint64_t id = ++group_.next_client_id;
  const Client::Dependencies shared{loop_,   config_,         stats_,     errors_,  reader_,
                                    shards_, users_,          upstreams_, tunnels_, uploader_,
                                    burst_,  group_.monitors, *this,      *this};
  clients_.try_emplace(id, shared, std::move(stream), id);
}

void Worker::on_users_changed() {
  for (auto& [id, client] : clients_) client.on_users_changed();
}

void Worker::on_closed(uint64_t id) {
  --group_.clients;
  clients_.erase(id);
  if (const auto killer = killers_.extract(id)) end_part(killer.mapped());
}

// All take the same path, so every thread sees them in the order in which the first did.
void Worker::visit_all(std::function<void(Thread&)> each, std::function<void()> done) {
  const std::shared_ptr<Visit> visit(new Visit{loop_, std::move(each), std::move(done)});
  index_ == 0 ? continue_visit(visit) : group_.workers.front()->post_visit(visit);
}

void Worker::post_visit(const std::shared_ptr<Visit>& visit) {
  loop_.post([this, visit] { continue_visit(visit); });
}

void Worker::continue_visit(const std::shared_ptr<Visit>& visit) {
  assert(!visit_);
  visit_ = visit;
  visit->each(*this);
  visit_ = nullptr;
  if (index_ + 1 == group_.workers.size()) return end_part(visit);
  group_.workers[index_ + 1]->post_visit(visit);
}

void Worker::end_part(const std::shared_ptr<Visit>& visit) {
  if (--visit->parts_left == 0) visit->origin.post([visit] { visit->done(); });
}

void Worker::for_each_client(const std::function<void(const connection::ClientReport&)>& each) {
  for (const auto& [id, client] : clients_) {
    if (!client.killed()) each(client.report());
  }
}

bool Worker::prepare_receiver(uint64_t id) {
  const auto found = clients_.find(id);
  return found == clients_.end() || found->second.receive_invalidations();
}

void Worker::kill_client(uint64_t id) {
  assert(visit_ && !killers_.contains(id));
  ++visit_->parts_left;
  killers_.emplace(id, visit_);
  clients_.at(id).kill_and_drain(config_.server_timeout_ns());
}

void Worker::configure(std::span<const std::string> pairs) {
  change_settings(config_, pairs);
  log::set_level(config_.loglevel);
}

void Worker::add_to(ProxyReport& report) {
  ++report.threads;
  report.port = config_.connections.port;
  report.maxclients = config_.connections.maxclients;
  report.clients += clients_.size() - killers_.size();
  if (shards_.pauses().shards > 0 || shards_.in_cluster()) {
    for (const auto& [id, client] : clients_) report.paused_clients += client.held() ? 1 : 0;
  }
  report.cluster_emulation = config_.cluster_emulation;
  report.client_bytes += client_memory_.bytes();
  report.stats.add(stats_);
  report.errors.add(errors_.counts());
  if (bypass_ != nullptr) report.bypass = report.bypass.value_or(BypassStats{}) + *bypass_;
  streams_.add_to(report.streams);
  report.add_reader(reader_, loop_.now_ns());
  for (size_t index = 0; index < shards_.size(); ++index) {
    report.silent_connections += shards_[index].watchdog().failures();
  }
}

void Worker::reset_stats() {
  stats_ = {};
  if (bypass_ != nullptr) *bypass_ = {.links = bypass_->links};
  errors_.reset();
  reader_.reset_counts();
  streams_.counts() = {};
  for (size_t index = 0; index < shards_.size(); ++index)
    shards_[index].watchdog().reset_failures();
}

void Worker::on_memory_changed(size_t from_bytes, size_t to_bytes) {
  client_memory_.change(from_bytes, to_bytes);
  if (to_bytes > from_bytes) evict_if_due();
}

// The sum can be past the limit only if some thread is past its share, and that one looks at all.
void Worker::evict_if_due() {
  const connection::ClientMemoryLimit& limit = config_.connections.maxmemory_clients;
  if ((limit.bytes == 0 && limit.percent == 0) || evicting_) return;
  // The proxy does not know the servers' maxmemory, but their arenas follow that.
  uint64_t arena_bytes = 0;
  for (size_t index = 0; index < shards_.size(); ++index) {
    arena_bytes += shards_[index].session().connection().greeting().arena_bytes;
  }
  const uint64_t limit_bytes = connection::resolve(limit, arena_bytes);
  if (limit_bytes == 0 || !client_memory_.calls_for_look(limit_bytes / config_.threads)) return;

  evicting_ = true;
  const auto usage = std::make_shared<std::vector<connection::ClientUsage>>();
  const auto gather = [usage](Thread& thread) {
    thread.for_each_client([&](const connection::ClientReport& client) {
      usage->push_back(
          {client.identity.id, client.input_bytes + client.output_bytes, client.identity.no_evict});
    });
  };
  visit_all(gather, [this, usage, limit_bytes] {
    visit_all([ids = connection::choose_evictions(std::move(*usage), limit_bytes)](
                  Thread& thread) { static_cast<Worker&>(thread).evict(ids); },
              [this] {
                evicting_ = false;
                evict_if_due();
              });
  });
}

void Worker::evict(std::span<const uint64_t> ids) {
  for (const uint64_t id : ids) {
    const auto found = clients_.find(id);
    if (found == clients_.end() || found->second.killed()) continue;
    log::warning("closing {}: the clients passed maxmemory-clients, and it held the most",
                 found->second.report().identity.address);
    ++stats_.evicted_clients;
    found->second.kill();
  }
}

void Worker::run_maintenance() {
  maintenance_timer_->start(kSecond);
  Block::trim_pool();
  upstreams_.trim();
  tunnels_.trim();
  uploader_.trim();
  reader_.trim();
  client_memory_.look_again();
  evict_if_due();
  if (config_.connections.timeout_seconds == 0) return;
  const int64_t now_ns = loop_.now_ns();
  for (auto& [id, client] : clients_) client.kill_if_idle(now_ns);
}

}  // namespace stele::proxy
