#include "rdma/stream/setup.h"

#include "common/base/log.h"

namespace stele::rdma::stream {

Setup set_up(const Options& options, std::string_view choice, size_t memory_bytes, bool accepts) {
  Setup setup{.limits = {.memory_bytes = memory_bytes}};
  if (choice == "no") {
    setup.ports.obstacles = {"fabric-writes is no"};
  } else if (setup.limits.max_pairs() == 0) {
    setup.ports.obstacles = {"fabric-write-memory is too small for a pair of rings"};
  } else {
    setup.ports = open_write_ports(
        options,
        {.devices = choice == "yes", .accepts = accepts, .max_pairs = setup.limits.max_pairs()});
  }
  return setup;
}

void log_setup(const Setup& setup, std::string_view choice) {
  std::string names;
  for (const auto& port : setup.ports.best_first) names.append(" ").append(port->name());
  log::info("fabrics for writes:{}", names.empty() ? " none, so they go over TCP" : names);
  if (choice != "yes") return;
  for (const std::string& obstacle : setup.ports.obstacles) log::warning("no writes: {}", obstacle);
}

}  // namespace stele::rdma::stream
