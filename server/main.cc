#include <sys/mman.h>
#include <unistd.h>

#include <exception>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/startup.h"
#include "common/base/version.h"
#include "common/cluster/etcd.h"
#include "common/connection/listener.h"
#include "common/connection/reload_signal.h"
#include "common/net/asio_loop.h"
#include "rdma/fabrics.h"
#include "server/config/settings.h"
#include "server/server.h"

namespace stele::server {
namespace {

size_t arena_bytes_of(const Config& config) {
  if (config.arena_bytes != 0) return config.arena_bytes;
  constexpr uint64_t kMinBytes = 1 << 20;
  const uint64_t maxmemory = config.memory.maxmemory;
  return maxmemory != 0 ? std::max(maxmemory, kMinBytes) : MemoryConfig().maxmemory;
}

// The address for fabrics that run over IP. With several, they listen on all.
std::string fabric_ip_of(const connection::Config& connections) {
  std::string ip;
  for (const std::string& bind : connections.bind) {
    if (bind.starts_with('-')) continue;
    if (!ip.empty() || bind.ends_with('*')) return "";
    ip = bind;
  }
  return ip;
}

// Empty where the pages must stay. A device would go on reading the pages that it pinned, whose
// stamps no longer change, and the seal on the file behind `local` forbids punching holes in it.
Server::ReturnPages page_returner_for(const rdma::Export& exported) {
  if (exported.huge_pages) return {};
  for (const auto& exporter : exported.exporters) {
    if (exporter->name() != "tcp" && exporter->name() != "shm") return {};
  }
  return [page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE))](std::span<char> slab) {
    // The kernel rounds the length up, which would take a smaller slab's neighbours too.
    if (slab.size() >= page_bytes) madvise(slab.data(), slab.size(), MADV_DONTNEED);
  };
}

void serve(Config config) {
  log::set_level(config.loglevel);
  const Fd stop_signals = catch_stop_signals();
  const connection::ReloadSignal reload_signal;
  raise_open_file_limit(config.connections.maxclients + 32 +
                        rdma::stream::Limits{config.connections.fabric_write_memory}.max_pairs());
  seed_hash(random_seed());

  const auto tls = config.connections.certificates =
      std::make_shared<net::Tls>(config.connections.tls);
  const auto loop = net::AsioLoop::make(tls);
  const auto etcd_tls = std::make_shared<net::Tls>(cluster::tls_settings_of(config.cluster.etcd));
  const auto coordinator = config.cluster.enabled() ? cluster::make_etcd_coordinator(
                                                          *loop, config.cluster.etcd, etcd_tls)
                                                    : nullptr;
  connection::Listener listener(config.connections);
  const rdma::Options fabric{
      .fabric = config.fabric, .device = config.device, .ip = fabric_ip_of(config.connections)};
  const rdma::Export exported = rdma::export_arena(arena_bytes_of(config), fabric);
  for (const std::string& warning : exported.warnings) log::warning("{}", warning);
  rdma::stream::Setup writes =
      rdma::stream::set_up(fabric, config.connections.fabric_writes,
                           config.connections.fabric_write_memory, /*accepts=*/true);
  rdma::stream::log_setup(writes, config.connections.fabric_writes);

  Server server(*loop, config, exported.arena, exported.exporters, page_returner_for(exported),
                coordinator.get(), std::move(writes));
  std::string fabrics;
  for (const std::string& name : server.fabrics()) fabrics.append(" ").append(name);
  log::info("stele-server {} listening on {}; fabrics:{}{}", kVersion, listener.description(),
            fabrics.empty() ? " none" : fabrics,
            rdma::fake_device_loaded() ? " (fake EFA device, not hardware)" : "");

  const auto accept = [&](std::unique_ptr<net::Stream> client) {
    server.accept(std::move(client));
  };
  listener.start(*loop, [&](Fd socket, bool by_tls) {
    if (by_tls) {
      loop->adopt_tls(std::move(socket), connection::max_handshakes(config.connections), accept);
    } else if (auto stream = loop->adopt(std::move(socket))) {
      accept(std::move(stream));
    }
  });
  const auto reloader = reload_signal.watch(*loop, [&] {
    const bool for_etcd = etcd_tls->contexts()->connecting() != nullptr;
    const auto own = tls->contexts();
    if (for_etcd) etcd_tls->reload();
    if (!for_etcd || own->accepting() != nullptr || own->connecting() != nullptr) tls->reload();
  });
  std::string failure;
  server.on_shutdown = [&](const std::string& error) {
    failure = error;
    loop->stop();
    server.engine().interrupt_script();
  };
  const auto stopper = loop->watch(stop_signals.get(), [&] {
    while (take_signal(stop_signals)) server.stop();
  });
  loop->run();
  if (!failure.empty()) throw std::runtime_error(failure);
  log::info("stopping");
}

}  // namespace
}  // namespace stele::server

int main(int argc, char** argv) {
  try {
    if (const auto config = stele::server::load_config(argc, argv)) stele::server::serve(*config);
    return 0;
  } catch (const std::exception& error) {
    stele::log::error("{}", error.what());
    return 1;
  }
}
