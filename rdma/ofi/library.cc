#include "rdma/ofi/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "rdma/devices.h"
#include "rdma/diagnosis.h"
#include "rdma/transport.h"

namespace stele::rdma {
namespace ofi {
namespace {

// The first API with device reads on by default, and the last whose error entry fits old headers.
constexpr uint32_t kApiVersion = FI_VERSION(1, 18);

void* open_libfabric() {
  constexpr const char* kSoname = "libfabric.so.1";
  if (void* preloaded = dlopen(kSoname, RTLD_NOW | RTLD_NOLOAD)) return preloaded;
  // AWS's installer puts a libfabric here that is newer than the distribution's.
  for (const char* path :
       {"/opt/amazon/efa/lib/libfabric.so.1", "/opt/amazon/efa/lib64/libfabric.so.1", kSoname}) {
    if (void* handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL)) return handle;
  }
  throw Error(fmt::format("cannot load libfabric ({}): install the package libfabric1", dlerror()));
}

template <typename Function>
Function find_call(void* handle, const char* name, const char* abi) {
  void* address = dlvsym(handle, name, abi);
  if (address == nullptr) throw Error(fmt::format("libfabric is too old: no {}@{}", name, abi));
  return reinterpret_cast<Function>(address);
}

// Providers read these once, in the first fi_getinfo().
void configure_providers(uint32_t version) {
  // The verbs provider's cache would register the arena as remotely writable.
  setenv("FI_MR_CACHE_MAX_COUNT", "0", 1);
  // Between two processes of one host, `efa` would otherwise be shm under another name.
  setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);

  // Before 1.18 only this variable turns device reads on. On a device without them it aborts.
  const std::vector<Device> devices = list_devices();
  const auto reads = [](const Device& device) { return device.efa && device.problem.empty(); };
  const auto cannot = [](const Device& device) { return device.efa && !device.problem.empty(); };
  if (std::none_of(devices.begin(), devices.end(), reads) ||
      std::any_of(devices.begin(), devices.end(), cannot)) {
    unsetenv("FI_EFA_USE_DEVICE_RDMA");
  } else if (version < kApiVersion) {
    setenv("FI_EFA_USE_DEVICE_RDMA", "1", 1);
  }
}

Library load_libfabric() {
  const SignalGuard guard;
  void* handle = open_libfabric();
  const uint32_t version = find_call<decltype(&fi_version)>(handle, "fi_version", "FABRIC_1.0")();
  configure_providers(version);
  return {.getinfo = find_call<decltype(&fi_getinfo)>(handle, "fi_getinfo", "FABRIC_1.3"),
          .dupinfo = find_call<decltype(&fi_dupinfo)>(handle, "fi_dupinfo", "FABRIC_1.3"),
          .freeinfo = find_call<decltype(&fi_freeinfo)>(handle, "fi_freeinfo", "FABRIC_1.3"),
          .fabric = find_call<decltype(&fi_fabric)>(handle, "fi_fabric", "FABRIC_1.1"),
          .strerror = find_call<decltype(&fi_strerror)>(handle, "fi_strerror", "FABRIC_1.0"),
          .version = version,
          .api_version = std::min(version, kApiVersion)};
}

}  // namespace

const Library& library() {
  static const Library calls = load_libfabric();
  return calls;
}

std::string error_text(ssize_t code) {
  return library().strerror(static_cast<int>(std::abs(code)));
}

void check(ssize_t result, std::string_view action) {
  if (result >= 0) return;
  throw Error(fmt::format("cannot {}: {}{}", action, error_text(result),
                          memlock_advice(static_cast<int>(-result))));
}

SignalGuard::SignalGuard() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], nullptr, &saved_[i]);
}

SignalGuard::~SignalGuard() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &saved_[i], nullptr);
}

}  // namespace ofi

std::string libfabric_version() {
  const uint32_t version = ofi::library().version;
  return fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version));
}

}  // namespace stele::rdma
