#include "rdma/write_ports.h"

#include <fmt/core.h>

#include <algorithm>

#include "rdma/backends.h"
#include "rdma/device_port.h"
#include "rdma/devices.h"
#include "rdma/local/local.h"

namespace stele::rdma {
namespace {

// The fabrics besides `local` that the choice comes to, best first.
std::vector<std::string> fabrics_for_writes(const Options& options, bool may_look) {
  if (options.fabric == "none" || options.fabric == "local") return {};
  if (options.fabric != "auto") return {options.fabric};
  const std::vector<Device> devices = may_look ? list_devices() : devices_last_listed();
  const auto present = [&](bool efa) {
    return std::ranges::any_of(devices, [&](const Device& device) {
      return device.efa == efa && (options.device.empty() || device.name == options.device);
    });
  };
  std::vector<std::string> fabrics;
  if (present(true)) fabrics.emplace_back("srd");
  if (present(false)) fabrics.emplace_back("verbs");
  return fabrics;
}

WriteNics find_write_nics(const std::string& fabric, const Options& options) {
  if (fabric == "efa") {
    WriteNics direct = find_efa_direct_writes(options);
    return direct.empty() ? find_srd_writes(options) : direct;
  }
  if (fabric == "srd") return find_srd_writes(options);
  if (fabric == "verbs") return find_verbs_writes(options);
  if (fabric == "tcp") return find_tcp_writes(options);
  throw Error("there is no such fabric");
}

// On the reader's own NIC, or else on the next that works.
std::unique_ptr<WritePort> open_device_port(const std::string& fabric, const Options& options,
                                            WriteOptions writes) {
  if (fabric == "shm") throw Error("this fabric has no writes");
  if (!writes.devices) throw Error("fabric-writes is auto, which leaves devices off");
  writes.max_pairs = std::min(writes.max_pairs, kMaxDevicePairs);
  const WriteNics nics = find_write_nics(fabric, options);
  std::string first_failure;
  for (size_t i = 0; i < nics.size(); ++i) {
    const WriteNic& nic = nics[(options.reader_index + i) % nics.size()];
    try {
      return make_device_port(nic.open(writes.accepts, writes.max_pairs), writes.max_pairs);
    } catch (const Error& error) {
      if (i == 0) first_failure = nic.name.empty() ? error.what() : nic.name + ": " + error.what();
    }
  }
  throw Error(first_failure);
}

}  // namespace

WritePorts open_write_ports(const Options& options, const WriteOptions& writes) {
  WritePorts ports;
  const auto add = [&](std::string_view fabric, const auto& open) {
    try {
      ports.best_first.push_back(open());
    } catch (const Error& error) {
      ports.obstacles.push_back(fmt::format("{}: {}", fabric, error.what()));
    }
  };
  if (options.fabric == "auto" || options.fabric == "local") {
    add("local", [&] { return local::open_write_port(writes.accepts, writes.max_pairs); });
  }
  for (const std::string& fabric : fabrics_for_writes(options, writes.devices)) {
    add(fabric, [&] { return open_device_port(fabric, options, writes); });
  }
  return ports;
}

}  // namespace stele::rdma
