#include <algorithm>
#include <exception>
#include <thread>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/startup.h"
#include "common/base/version.h"
#include "common/connection/listener.h"
#include "common/connection/reload_signal.h"
#include "common/net/asio_loop.h"
#include "common/net/time_slice.h"
#include "proxy/bypass/bypass.h"
#include "proxy/config/settings.h"
#include "proxy/worker.h"
#include "rdma/fabrics.h"

namespace stele::proxy {
namespace {

using Loops = std::vector<std::unique_ptr<net::AsioLoop>>;

std::vector<std::unique_ptr<Worker>> make_workers(const Loops& loops, WorkerGroup& group,
                                                  Bypass* bypass) {
  std::vector<std::unique_ptr<Worker>> workers;
  const Config& config = group.config;
  // No device is opened that no server could be read through.
  const bool host_only = std::ranges::all_of(config.servers, [&](const ServerConfig& server) {
    return config.reads_on_host_only(server);
  });
  std::string fabrics;
  for (unsigned i = 0; i < loops.size(); ++i) {
    const rdma::Options fabric{
        .fabric = host_only ? "local" : config.fabric, .device = config.device, .reader_index = i};
    rdma::Endpoints endpoints = rdma::open_endpoints(fabric);
    rdma::stream::Setup writes = rdma::stream::set_up(
        fabric, config.connections.fabric_writes,
        config.connections.fabric_write_memory / loops.size(), /*accepts=*/false);
    if (i == 0) {
      for (const std::string& warning : endpoints.warnings) log::warning("{}", warning);
      for (const auto& endpoint : endpoints.best_first)
        fabrics.append(" ").append(endpoint->name());
      rdma::stream::log_setup(writes, config.connections.fabric_writes);
    }
    workers.push_back(std::make_unique<Worker>(*loops[i], group, std::move(endpoints.best_first),
                                               bypass != nullptr ? &bypass->stats(i) : nullptr,
                                               std::move(writes)));
  }
  log::info("fabrics to try, best first:{}{}", fabrics.empty() ? " none" : fabrics,
            rdma::fake_device_loaded() ? " (fake EFA device, not hardware)" : "");
  return workers;
}

// The first loop runs on this thread, and when it stops so do the others.
void run_loops(const Loops& loops) {
  std::vector<std::thread> threads;
  for (size_t i = 1; i < loops.size(); ++i)
    threads.emplace_back([&loop = *loops[i]] { loop.run(); });
  loops[0]->run();
  for (size_t i = 1; i < loops.size(); ++i) loops[i]->post([&loop = *loops[i]] { loop.stop(); });
  for (std::thread& thread : threads) thread.join();
}

void serve(Config config) {
  log::set_level(config.loglevel);
  const Fd stop_signals = catch_stop_signals();
  const connection::ReloadSignal reload_signal;
  raise_open_file_limit(config.connections.maxclients + 64 +
                        rdma::stream::Limits{config.connections.fabric_write_memory}.max_pairs());
  seed_hash(random_seed());
  net::shorten_time_slice();

  const auto tls = config.connections.certificates =
      std::make_shared<net::Tls>(config.connections.tls);
  Loops loops(config.threads);
  for (auto& loop : loops) loop = net::AsioLoop::make(tls);
  net::AsioLoop& first = *loops[0];
  connection::Listener listener(config.connections);
  log::info("stele-proxy {} listening on {}", kVersion, listener.description());

  std::string failure;
  WorkerGroup group(config, random_seed());
  group.abort = [&](const std::string& why) {
    first.post([&, why] {
      failure = why;
      first.stop();
    });
  };
  const auto bypass =
      config.bypass ? std::make_unique<Bypass>(loops, listener.plain_sockets(), config) : nullptr;
  const auto workers = make_workers(loops, group, bypass.get());

  size_t turn = 0;
  listener.start(first, [&](Fd accepted, bool by_tls) {
    const size_t i = turn++ % loops.size();
    const auto hand_over = [&, i, by_tls, socket = std::make_shared<Fd>(std::move(accepted))] {
      if (by_tls) {
        return loops[i]->adopt_tls(
            std::move(*socket), connection::max_handshakes(config.connections, loops.size()),
            [&worker = *workers[i]](auto stream) { worker.accept(std::move(stream)); });
      }
      auto stream = loops[i]->adopt(std::move(*socket));
      if (!stream) return;
      workers[i]->accept(bypass ? bypass->adopt(i, std::move(stream)) : std::move(stream));
    };
    i == 0 ? hand_over() : loops[i]->post(hand_over);
  });
  const auto reloader = reload_signal.watch(first, *tls);
  const auto stopper = first.watch(stop_signals.get(), [&] { first.stop(); });
  run_loops(loops);
  if (!failure.empty()) throw std::runtime_error(failure);
  log::info("stopping");
}

}  // namespace
}  // namespace stele::proxy

int main(int argc, char** argv) {
  try {
    if (const auto config = stele::proxy::load_config(argc, argv)) stele::proxy::serve(*config);
    return 0;
  } catch (const std::exception& error) {
    stele::log::error("{}", error.what());
    return 1;
  }
}
