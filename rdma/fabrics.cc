#include "rdma/fabrics.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "rdma/backends.h"
#include "rdma/devices.h"
#include "rdma/efa_direct_adapter.h"
#include "rdma/efa_wire.h"
#include "rdma/local/local.h"
#include "rdma/memory.h"
#include "rdma/spread.h"

namespace stele::rdma {
namespace {

enum class Side { kServer, kReader };

struct Backend {
  std::string_view name;
  Nics (*find)(const Options&);
};

constexpr Backend kEfaDirectBackend{"efa-direct", find_efa_direct};
constexpr Backend kSrdBackend{"srd", find_srd};
constexpr Backend kVerbsBackend{"verbs", find_verbs};
constexpr std::array kNamedBackends{Backend{"efa", find_efa}, kSrdBackend, kVerbsBackend,
                                    Backend{"shm", find_shm}, Backend{"tcp", find_tcp}};

bool wants_local(const Options& options) {
  return options.fabric == "auto" || options.fabric == "local";
}

// Best first. Only a device that is present makes `auto` pay for loading libfabric.
std::vector<Backend> automatic_backends(const Options& options, Side side,
                                        std::vector<std::string>& warnings) {
  const std::vector<Device> devices = list_devices();
  bool found = false;
  bool efa = false;
  bool verbs = false;
  for (const Device& device : devices) {
    if (!options.device.empty() && device.name != options.device) continue;
    found = true;
    if (device.problem.empty()) {
      (device.efa ? efa : verbs) = true;
    } else {
      warnings.push_back(fmt::format("not using {}: {}", device.name, device.problem));
    }
  }
  if (!found && !options.device.empty()) throw Error(no_such_device(options.device, devices));
  std::vector<Backend> backends;
  if (efa) backends.push_back(kSrdBackend);
  // For a server that names `efa`. On a server it would register the arena a second time.
  if (efa && side == Side::kReader) backends.push_back(kEfaDirectBackend);
  if (verbs) backends.push_back(kVerbsBackend);
  return backends;
}

std::vector<Backend> choose_backends(const Options& options, Side side,
                                     std::vector<std::string>& warnings) {
  if (options.fabric == "auto") return automatic_backends(options, side, warnings);
  if (options.fabric == "none" || options.fabric == "local") return {};
  for (const Backend& backend : kNamedBackends) {
    if (backend.name == options.fabric) return {backend};
  }
  throw Error(
      fmt::format("unknown fabric '{}': choose auto, none, local, efa, srd, verbs, shm or tcp",
                  options.fabric));
}

// Runs `open`, which sets up one fabric. Its failure is a warning under `auto`, and else fatal.
template <typename Open>
void try_fabric(std::string_view name, const Options& options, std::vector<std::string>& warnings,
                Open open) {
  try {
    open();
  } catch (const Error& error) {
    if (options.fabric != "auto") throw Unavailable(options.fabric, error.what());
    warnings.push_back(fmt::format("not using fabric {}: {}", name, error.what()));
  }
}

// Opens up to `wanted` NICs, in order. Those that fail are warnings, unless all of them do.
template <typename Open>
auto open_nics(const Nics& nics, size_t wanted, std::vector<std::string>& warnings, Open open) {
  std::vector<decltype(open(nics.front()))> opened;
  std::vector<std::string> failures;
  for (const Nic& nic : nics) {
    if (opened.size() == wanted) break;
    try {
      opened.push_back(open(nic));
    } catch (const Error& error) {
      failures.push_back(nic.name.empty() ? error.what() : nic.name + ": " + error.what());
    }
  }
  if (opened.empty()) throw Error(failures.front());
  for (const std::string& failure : failures) warnings.push_back("not using " + failure);
  return opened;
}

void add_endpoint(const Backend& backend, const Options& options, Endpoints& endpoints) {
  try_fabric(backend.name, options, endpoints.warnings, [&] {
    Nics nics = backend.find(options);
    const auto first = static_cast<std::ptrdiff_t>(options.reader_index % nics.size());
    std::rotate(nics.begin(), nics.begin() + first, nics.end());
    const auto open = [](const Nic& nic) { return nic.open_endpoint(); };
    endpoints.best_first.push_back(std::move(open_nics(nics, 1, endpoints.warnings, open)[0]));
  });
}

}  // namespace

Export export_arena(size_t bytes, const Options& options) {
  Export offer;
  const std::vector<Backend> backends = choose_backends(options, Side::kServer, offer.warnings);
  const auto memory = std::make_shared<Memory>();
  if (wants_local(options)) {
    try_fabric("local", options, offer.warnings, [&] {
      *memory = map_sealed(bytes);
      offer.exporters.push_back(local::export_file(memory->file.get()));
    });
  }
  if (!memory->mapping) *memory = map_private(bytes);
  offer.mapping = memory;
  offer.arena = memory->mapping.bytes().first(bytes);
  offer.huge_pages = memory->huge_pages;

  for (const Backend& backend : backends) {
    try_fabric(backend.name, options, offer.warnings, [&] {
      const Nics nics = backend.find(options);
      const auto open = [&](const Nic& nic) { return nic.export_arena(offer.arena); };
      offer.exporters.push_back(spread_over(open_nics(nics, nics.size(), offer.warnings, open)));
      if (options.fabric == "auto" && backend.name == srd::kName) {
        offer.exporters.push_back(adapt_to_efa_direct(*offer.exporters.back()));
      }
    });
  }
  return offer;
}

Endpoints open_endpoints(const Options& options) {
  Endpoints endpoints;
  if (wants_local(options)) endpoints.best_first.push_back(local::open_endpoint());
  for (const Backend& backend : choose_backends(options, Side::kReader, endpoints.warnings)) {
    add_endpoint(backend, options, endpoints);
  }
  // Plain `efa` can read only from its like, which a server under `auto` does not offer.
  if (options.fabric == "efa" && endpoints.best_first.front()->name() == ofi::kEfaClassic) {
    // As under `auto`, failing to open it is only a warning.
    Options optional = options;
    optional.fabric = "auto";
    add_endpoint({srd::kName, find_spare_srd}, optional, endpoints);
  }
  return endpoints;
}

bool fake_device_loaded() { return dlsym(RTLD_DEFAULT, "stele_fake_efa_present") != nullptr; }

}  // namespace stele::rdma
