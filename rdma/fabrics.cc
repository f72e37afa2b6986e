#include "rdma/fabrics.h"

#include <dlfcn.h>

#include "rdma/local/local.h"
#include "rdma/memory.h"

namespace stele::rdma {
namespace {

bool wants_local(const Options& options) {
  if (options.fabric == "auto" || options.fabric == "local") return true;
  if (options.fabric == "none") return false;
  throw Error("fabric " + options.fabric + " is not in this build");
}

}  // namespace

Export export_arena(size_t bytes, const Options& options) {
  const bool shared = wants_local(options);
  const auto memory = std::make_shared<Memory>(shared ? map_sealed(bytes) : map_private(bytes));
  Export offer{.mapping = memory, .arena = memory->mapping.bytes().first(bytes)};
  if (shared) offer.exporters.push_back(local::export_file(memory->file.get()));
  return offer;
}

Endpoints open_endpoints(const Options& options) {
  Endpoints endpoints;
  if (wants_local(options)) endpoints.best_first.push_back(local::open_endpoint());
  return endpoints;
}

bool fake_device_loaded() { return dlsym(RTLD_DEFAULT, "stele_fake_efa") != nullptr; }

}  // namespace stele::rdma
