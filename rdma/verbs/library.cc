#include "rdma/verbs/library.h"

#include <dlfcn.h>

#include <cerrno>
#include <mutex>
#include <span>

#include "rdma/devices.h"
#include "rdma/diagnosis.h"
#include "rdma/system.h"
#include "rdma/transport.h"

namespace stele::rdma {
namespace verbs {
namespace {

// The whole process is searched, so that a preloaded stand-in for the device comes first.
template <typename Function>
bool resolve(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

Library load_rdma_core() {
  dlopen("libibverbs.so.1", RTLD_NOW | RTLD_GLOBAL);
  dlopen("libefa.so.1", RTLD_NOW | RTLD_GLOBAL);
  Library calls{};
  const bool complete =
      resolve(calls.get_device_list, "ibv_get_device_list") &&
      resolve(calls.free_device_list, "ibv_free_device_list") &&
      resolve(calls.open_device, "ibv_open_device") &&
      resolve(calls.close_device, "ibv_close_device") &&
      resolve(calls.query_device, "ibv_query_device") &&
      resolve(calls.query_gid, "ibv_query_gid") && resolve(calls.alloc_pd, "ibv_alloc_pd") &&
      resolve(calls.dealloc_pd, "ibv_dealloc_pd") && resolve(calls.reg_mr, "ibv_reg_mr") &&
      resolve(calls.dereg_mr, "ibv_dereg_mr") && resolve(calls.create_ah, "ibv_create_ah") &&
      resolve(calls.destroy_ah, "ibv_destroy_ah") &&
      resolve(calls.create_comp_channel, "ibv_create_comp_channel") &&
      resolve(calls.destroy_comp_channel, "ibv_destroy_comp_channel") &&
      resolve(calls.get_cq_event, "ibv_get_cq_event") &&
      resolve(calls.ack_cq_events, "ibv_ack_cq_events") &&
      resolve(calls.destroy_cq, "ibv_destroy_cq") && resolve(calls.modify_qp, "ibv_modify_qp") &&
      resolve(calls.qp_to_qp_ex, "ibv_qp_to_qp_ex") && resolve(calls.destroy_qp, "ibv_destroy_qp");
  if (!complete) return {};
  if (resolve(calls.efa_create_qp_ex, "efadv_create_qp_ex")) {
    resolve(calls.efa_query_device, "efadv_query_device");
  }
  return calls;
}

class DeviceList {
 public:
  DeviceList() : list_(available() ? library().get_device_list(&count_) : nullptr) {}
  std::span<ibv_device*> get() const { return {list_.get(), list_ ? size_t(count_) : 0}; }

 private:
  int count_ = 0;
  Owned<ibv_device*> list_;
};

std::string cannot_open_device() {
  return "cannot open the device: " + errno_text(errno) +
         "; check the permissions of /dev/infiniband, which a container must be given";
}

// Of EFADV_DEVICE_ATTR_CAPS_, from rdma-core 46 and 52. An older library reports neither.
constexpr uint32_t kEfaRdmaWrite = 1 << 3;
constexpr uint32_t kEfaUnsolicitedReceive = 1 << 4;

std::string efa_write_problem(const efadv_device_attr& efa) {
  constexpr uint32_t kLongestWrite = 128 << 10;
  if ((efa.device_caps & kEfaRdmaWrite) == 0) {
    return "the device reports no RDMA write: it is read-only, or this host lacks rdma-core 46 or "
           "efa driver 2.4";
  }
  return efa.max_rdma_size < kLongestWrite ? "the device cannot write 128 KiB at once" : "";
}

struct LastListing {
  std::mutex mutex;
  std::vector<Device> devices;
};

LastListing& last_listing() {
  static LastListing listing;
  return listing;
}

Device describe_device(ibv_device* handle) {
  Device device{.name = handle->name};
  const Owned<ibv_context> context(library().open_device(handle));
  if (!context) {
    device.problem = cannot_open_device();
    return device;
  }
  ibv_device_attr general{};
  if (const int error = library().query_device(context.get(), &general)) {
    device.problem = "cannot query the device: " + errno_text(error);
    return device;
  }
  device.part_id = general.vendor_part_id;
  efadv_device_attr efa{};
  device.efa = library().efa_query_device != nullptr &&
               library().efa_query_device(context.get(), &efa, sizeof efa) == 0;
  device.max_read_bytes = efa.max_rdma_size;
  device.max_completions = static_cast<uint32_t>(general.max_cqe);
  device.unsolicited_receive = (efa.device_caps & kEfaUnsolicitedReceive) != 0;
  if (device.efa) device.write_problem = efa_write_problem(efa);
  if (!device.efa && handle->transport_type == IBV_TRANSPORT_IWARP) {
    device.write_problem = "iWARP's writes cannot carry an immediate";
  }
  if (device.efa && (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ) == 0) {
    device.problem =
        "this EFA device has no RDMA read, so reads would be emulated by the server's CPU; choose "
        "an instance type that has it";
  }
  return device;
}

}  // namespace

const Library& library() {
  static const Library calls = load_rdma_core();
  return calls;
}

bool available() { return library().get_device_list != nullptr; }

Owned<ibv_context> open_device(std::string_view name) {
  const DeviceList devices;
  for (ibv_device* device : devices.get()) {
    if (name != device->name) continue;
    Owned<ibv_context> context(library().open_device(device));
    if (!context) throw Error(cannot_open_device());
    return context;
  }
  throw Error("the device has disappeared");
}

}  // namespace verbs

std::vector<Device> list_devices() {
  const verbs::DeviceList handles;
  std::vector<Device> devices;
  for (ibv_device* handle : handles.get()) devices.push_back(verbs::describe_device(handle));
  // Whoever finds a device is about to register memory with it.
  if (!devices.empty()) raise_memlock_limit();
  verbs::LastListing& listing = verbs::last_listing();
  const std::lock_guard lock(listing.mutex);
  listing.devices = devices;
  return devices;
}

std::vector<Device> devices_last_listed() {
  verbs::LastListing& listing = verbs::last_listing();
  const std::lock_guard lock(listing.mutex);
  return listing.devices;
}

}  // namespace stele::rdma
