#include "rdma/devices.h"

#include <fmt/core.h>

#include <algorithm>

#include "rdma/transport.h"

namespace stele::rdma {

std::vector<Device> usable_efa_devices(std::string_view wanted) {
  std::vector<Device> devices = list_devices();
  if (!wanted.empty()) {
    const auto named = std::find_if(devices.begin(), devices.end(),
                                    [&](const Device& device) { return device.name == wanted; });
    if (named == devices.end()) throw Error(no_such_device(wanted, devices));
    if (!named->efa && named->problem.empty()) throw Error(named->name + " is not an EFA device");
    devices = {*named};
  }
  std::string why =
      "no EFA device found: launch the instance with an EFA interface and install the efa driver "
      "and rdma-core; a container also needs /dev/infiniband";
  std::vector<Device> usable;
  for (const Device& device : devices) {
    if (!device.problem.empty()) {
      why = device.name + ": " + device.problem;
    } else if (device.efa) {
      usable.push_back(device);
    }
  }
  if (usable.empty()) throw Error(why);
  return usable;
}

std::vector<Device> writing_efa_devices(std::string_view wanted) {
  std::vector<Device> devices = usable_efa_devices(wanted);
  const std::string why = devices.front().name + ": " + devices.front().write_problem;
  std::erase_if(devices, [](const Device& device) { return !device.write_problem.empty(); });
  if (devices.empty()) throw Error(why);
  return devices;
}

std::string no_such_device(std::string_view wanted, const std::vector<Device>& devices) {
  std::string names;
  for (const Device& device : devices) names += (names.empty() ? "" : ", ") + device.name;
  return fmt::format("no RDMA device is named '{}': this host has {}", wanted,
                     names.empty() ? "none" : names);
}

}  // namespace stele::rdma
