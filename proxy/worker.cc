#include "proxy/worker.h"

namespace stele::proxy {

struct Worker::Visit {
  std::function<void(Thread&)> each;
  std::function<void()> done;
  size_t visited = 0;
};

Worker::Worker(net::Loop& loop, WorkerGroup& group, Endpoints best_first)
    : loop_(loop),
      group_(group),
      index_(group.workers.size()),
      maintenance_timer_(loop.timer([this] { run_maintenance(); })),
      reader_(loop, group.config, index_, std::move(best_first), group.abort),
      shards_(loop, reader_.sessions(), group.config.server_timeout_ns()),
      upstreams_(shards_.size()),
      tunnels_(shards_.size()),
      uploader_(group.config, shards_, tunnels_) {
  group.workers.push_back(this);
  maintenance_timer_->start(kSecond);
}

void Worker::accept(std::unique_ptr<net::Stream> stream) {
  if (!connection::admit(*stream, group_.config.connections, group_.clients++)) {
    --group_.clients;
    ++stats_.rejected_connections;
    return;
  }
  ++stats_.connections;
  const uint64_t id = ++group_.next_client_id;
  const Client::Dependencies shared{loop_,      group_.config, stats_,    reader_, shards_,
                                    upstreams_, tunnels_,      uploader_, *this,   *this};
  clients_.try_emplace(id, shared, std::move(stream), id);
}

void Worker::on_closed(uint64_t id) {
  --group_.clients;
  clients_.erase(id);
}

void Worker::visit_all(std::function<void(Thread&)> each, std::function<void()> done) {
  continue_visit(std::make_shared<Visit>(Visit{std::move(each), std::move(done)}));
}

void Worker::continue_visit(const std::shared_ptr<Visit>& visit) {
  if (visit->visited == group_.workers.size()) return visit->done();
  visit->each(*this);
  ++visit->visited;
  // Going once round the ring ends at the worker that began.
  Worker* next = group_.workers[(index_ + 1) % group_.workers.size()];
  next->loop_.post([next, visit] { next->continue_visit(visit); });
}

void Worker::for_each_client(const std::function<void(const connection::ClientReport&)>& each) {
  for (const auto& [id, client] : clients_) each(client.report());
}

void Worker::add_to(ProxyReport& report) {
  report.add_thread(group_.config, clients_.size(), stats_, reader_, loop_.now_ns());
}

void Worker::reset_stats() {
  stats_ = {};
  reader_.reset_counts();
}

void Worker::run_maintenance() {
  maintenance_timer_->start(kSecond);
  Block::trim_pool();
  tunnels_.trim();
  reader_.trim();
  if (group_.config.connections.timeout_seconds == 0) return;
  const int64_t now_ns = loop_.now_ns();
  for (auto& [id, client] : clients_) client.kill_if_idle(now_ns);
}

}  // namespace stele::proxy
