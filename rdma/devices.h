// What this host has, as its drivers tell it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stele::rdma {

struct Device {
  std::string name;
  std::string problem;  // why it cannot serve one-sided reads; empty if it can
  bool efa = false;
  uint32_t part_id = 0;         // the PCI device id, such as 0xefa1
  uint32_t max_read_bytes = 0;  // known for EFA only
  std::string write_problem;    // why it cannot write with an immediate, as far as its driver says
  bool unsolicited_receive = false;  // an EFA feature that Stele never asks for
  uint32_t max_completions = 0;      // in one queue
};

// Empty if there is no RDMA device or no rdma-core. It does not load libfabric.
std::vector<Device> list_devices();

// What the latest list_devices() in this process found. It loads and opens nothing.
std::vector<Device> devices_last_listed();

// The EFA devices that can read, or only the one that `wanted` names. Throws Error if there is
// none.
std::vector<Device> usable_efa_devices(std::string_view wanted);
// Likewise, those of them that can also write.
std::vector<Device> writing_efa_devices(std::string_view wanted);

// The Error text for a --device that names none of `devices`.
std::string no_such_device(std::string_view wanted, const std::vector<Device>& devices);

// Such as "1.17". It loads libfabric, and throws Error if it cannot.
std::string libfabric_version();

}  // namespace stele::rdma
