#include "server/server.h"

#include "common/base/log.h"
#include "common/connection/limits.h"
#include "common/protocol/safeguards.h"
#include "rdma/fabrics.h"
#include "server/commands/registry.h"
#include "server/config/data_settings.h"

namespace stele::server {
namespace {

constexpr int64_t kServerTickNs = 100 * kMillisecond;
// Some tens of microseconds of work, after which clients get their turn.
constexpr size_t kCompactionStepBytes = size_t{64} << 10;
constexpr int64_t kWorkPauseNs = 100 * kMicrosecond;

}  // namespace

Server::Server(net::Loop& loop, Config config, std::span<char> arena,
               std::span<const std::unique_ptr<rdma::Exporter>> exporters, ReturnPages return_pages,
               cluster::Coordinator* coordinator, rdma::stream::Setup writes)
    : loop_(loop),
      config_(std::move(config)),
      store_(arena, config_.slab_bytes, config_.memory, loop.unix_us(), config_.bucket_slots),
      compactor_(store_),
      export_(loop, config_, store_, exporters, std::move(writes)),
      return_pages_(std::move(return_pages)),
      quiet_timer_(loop.timer([this] { begin_serving(); })),
      tick_timer_(loop.timer([this] { tick(); })),
      work_timer_(loop.timer([this] { work(); })),
      engine_(config_, store_, *this, make_registry()) {
  // A proxy may still be reading the predecessor's memory, whose stamps no longer change.
  const int64_t lease_ns = export_.lease_ns();
  const bool quiet = protocol::enforced(protocol::Safeguard::kQuietStart);
  quiet_timer_->start(quiet ? lease_ns + protocol::margin_ns(lease_ns) : 0);
  restrict_proxies();
  if (coordinator == nullptr) {
    load_snapshot();
    return;
  }
  node_ = std::make_unique<Node>(loop, engine_, export_, *coordinator,
                                 static_cast<Node::Owner&>(*this));
  // Only a shard's founder loads the file, but any member may replace it.
  saver_.open_snapshot();
  saver_.set_data_missing(true);
}

Server::~Server() = default;

void Server::stop() {
  if (!node_) return saver_.stop_gracefully();
  node_->leave([this] { saver_.stop_gracefully(); });
}

// After SHUTDOWN, the handover is still to come.
void Server::finish_stopping() {
  if (!node_ || node_->has_left() || engine_.in_script()) return shut_down(expulsion_);
  node_->leave([this] { shut_down(expulsion_); });
}

void Server::on_expelled(const std::string& why) {
  expulsion_ = why;
  stop();
}

void Server::load_snapshot() {
  std::optional<InputFile> file = saver_.open_snapshot();
  if (!file) return replica_.start();
  const std::string path = snapshot_path(config_.snapshots);
  const auto ended = [this, path, begun_ns = now_ns()](const std::string& error) {
    if (!error.empty()) return shut_down(fmt::format("cannot load {}: {}", path, error));
    log::info("{}: {}, in {} ms", path, load_report_.summary(),
              (now_ns() - begun_ns) / kMillisecond);
    loader_.reset();
    saver_.on_loaded();
    replica_.start();
    if (!quiet_timer_) log::info("ready to accept connections");
  };
  loader_ = std::make_unique<Loader>(load_context_, std::move(*file), ended);
}

void Server::accept(std::unique_ptr<net::Stream> stream) {
  if (!connection::admit(*stream, config_.connections, *engine_.access().users().default_user(),
                         connections_.size())) {
    ++engine_.traffic().rejected_connections;
    return;
  }
  ++engine_.traffic().connections;
  auto connection =
      std::make_unique<Connection>(loop_, engine_, export_, node_.get(),
                                   static_cast<Connection::Owner&>(*this), std::move(stream));
  if (!quiet_timer_) connection->start();
  Connection* key = connection.get();
  connections_.emplace(key, std::move(connection));
}

void Server::release(Connection& connection) {
  released_.push_back(std::move(connections_.extract(&connection).mapped()));
  work_timer_->start(0);
}

void Server::restrict_proxies() {
  export_.users().publish_changes(engine_.access());
  Restrictions& restrictions = export_.restrictions();
  protocol::Restriction wanted = engine_.restriction();
  wanted.no_reads |= node_ && node_->withholds_leases();
  if (wanted != restrictions.current()) restrictions.impose(wanted, now_ns());
  if (engine_.pause().awaits_proxies() && !engine_.in_script() && restrictions.in_force(now_ns()) &&
      export_.users().in_force(now_ns())) {
    engine_.on_proxies_obey();
  }
}

void Server::after_commands() {
  restrict_proxies();
  export_.push_changes();
  if (node_) node_->after_updates();
  if (!engine_.in_script() && has_work()) work_timer_->start(0);
}

void Server::on_memory_changed(size_t from_bytes, size_t to_bytes) {
  client_memory_.change(from_bytes, to_bytes);
  if (to_bytes > from_bytes) evict_clients_if_due();
}

void Server::evict_clients_if_due() {
  const uint64_t limit_bytes =
      connection::resolve(config_.connections.maxmemory_clients, config_.memory.maxmemory);
  // A script's own client is in the middle of its reply, and others may hold its messages.
  if (limit_bytes == 0 || engine_.in_script() || !client_memory_.calls_for_look(limit_bytes))
    return;
  const std::span<Client* const> clients = engine_.clients();
  std::vector<connection::ClientUsage> usage;
  for (Client* client : clients) {
    if (client->killed) continue;
    usage.push_back({client->position, client->memory_bytes(), client->identity.no_evict});
  }
  for (const uint64_t position : connection::choose_evictions(std::move(usage), limit_bytes)) {
    Client& client = *clients[position];
    log::warning("closing {}: the clients passed maxmemory-clients, and it held the most",
                 client.identity.address);
    ++engine_.traffic().evicted_clients;
    engine_.reset_modes(client);
    client.killed = true;
    client.close(Client::Close::kNow);
  }
}

void Server::tick_by(int64_t at_ns) {
  if (at_ns >= next_tick_ns_) return;
  next_tick_ns_ = at_ns;
  tick_timer_->start(at_ns - now_ns());
}

void Server::shut_down(const std::string& error) {
  if (on_shutdown) on_shutdown(error);
}

std::string Server::stele_info() {
  std::string fabrics;
  for (const std::string& name : export_.exporters().names()) {
    fabrics.append(fabrics.empty() ? "" : ",").append(name);
  }
  const Records& records = store_.records();
  const Arena& arena = records.arena();
  const std::string own = fmt::format(
      "fabrics:{}\r\nfake_device:{:d}\r\nprotocol_version:{}\r\nslots:{}\r\nsessions:{}\r\n"
      "lease_ms:{}\r\narena_bytes:{}\r\nslab_bytes:{}\r\nslabs_free:{}\r\nslabs_retired:{}\r\n"
      "slabs_reused:{}\r\nheap_string_bytes:{}\r\ncompacted_bytes:{}\r\npushed_descriptors:{}\r\n",
      fabrics.empty() ? "none" : fabrics, rdma::fake_device_loaded(), protocol::kProtocolVersion,
      protocol::format_slots(config_.slots), export_.sessions().size(), config_.lease_ms,
      arena.bytes(), arena.slab_bytes(), arena.free_slabs(), arena.waiting_slabs(),
      arena.reused_slabs(), records.heap_string_bytes(), compactor_.moved_bytes(),
      export_.followers().pushes());
  rdma::stream::Report streams;
  export_.streams().add_to(streams);
  return own + streams.info() + (node_ ? node_->report().cluster_info() : "");
}

void Server::begin_serving() {
  quiet_timer_.reset();
  if (!loader_) log::info("ready to accept connections");
  for (const auto& [connection, owner] : connections_) connection->start();
  if (node_) node_->start();
  tick();
}

void Server::tick() {
  const int64_t now = now_ns();
  next_tick_ns_ = now + kServerTickNs;
  tick_timer_->start(kServerTickNs);
  engine_.tick(now);
  saver_.tick(now);
  restrict_proxies();
  export_.advance_sessions();
  expiry_due_ = true;
  work();

  if (now < next_cleanup_ns_) return;
  next_cleanup_ns_ = now + kSecond;
  Block::trim_pool();
  client_memory_.look_again();
  evict_clients_if_due();
  if (return_pages_) store_.records().arena().note_idle_slabs();
  if (config_.connections.timeout_seconds == 0) return;
  for (const auto& [connection, owner] : connections_) connection->close_if_idle(now);
}

bool Server::has_work() {
  return engine_.has_work() || compactor_.has_work() || store_.records().arena().has_idle_slab();
}

void Server::work() {
  released_.clear();
  if (engine_.in_script()) return;
  if (engine_.has_work()) engine_.step();
  const int64_t unix_ms = unix_us() / 1000;
  expiry_due_ &= engine_.may_drop_keys();
  if (expiry_due_) {
    const Update update(store_, unix_ms);
    expiry_due_ = engine_.expirer().step() == Expirer::Progress::kBehind;
  }
  if (compactor_.has_work()) {
    const Update update(store_, unix_ms);
    compactor_.step(kCompactionStepBytes);
  }
  if (Arena& arena = store_.records().arena(); arena.has_idle_slab()) {
    return_pages_(arena.take_idle_slab());
  }
  export_.push_changes();
  if (node_) node_->after_updates();
  // Commands bring the next step forward. Without the pause, a proxy or an application on the same
  // core would wait out whole time slices.
  if (expiry_due_ || has_work()) work_timer_->start(kWorkPauseNs);
}

}  // namespace stele::server
