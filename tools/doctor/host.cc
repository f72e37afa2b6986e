#include "tools/doctor/host.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#include "common/settings/parse.h"
#include "rdma/devices.h"
#include "rdma/diagnosis.h"
#include "rdma/fabrics.h"
#include "rdma/memory.h"
#include "tools/doctor/prober.h"
#include "tools/doctor/writes.h"

namespace stele::doctor {
namespace {

using settings::format_size;

// 0 if the file is missing.
uint64_t number_in_file(const char* path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path, "re"), &std::fclose);
  unsigned long long number = 0;
  return file && std::fscanf(file.get(), "%llu", &number) == 1 ? number : 0;
}

std::vector<Finding> judge_devices(const std::vector<rdma::Device>& devices,
                                   const Options& options) {
  const bool demanded = options.fabric == "auto";
  std::vector<Finding> findings;
  for (const rdma::Device& device : devices) {
    if (!device.problem.empty()) {
      findings.push_back(
          {device.name, demanded ? Status::kFailed : Status::kWarning, device.problem});
    } else if (device.efa) {
      findings.push_back({device.name, Status::kOk,
                          fmt::format("EFA {:#x}, with RDMA reads of up to {}", device.part_id,
                                      format_size(device.max_read_bytes))});
    } else {
      findings.push_back({device.name, Status::kOk, "InfiniBand, RoCE or iWARP"});
    }
  }
  if (findings.empty()) {
    findings.push_back({"none", Status::kWarning,
                        "no RDMA device, so only a proxy on the server's host reads one-sided. On "
                        "AWS, launch the instance with an EFA interface; elsewhere install the "
                        "NIC's driver and ibverbs-providers; give a container /dev/infiniband"});
  }
  return findings;
}

// The provider's word is not taken for it: a read is one-sided if it completes while the exporter
// is given no time at all. Throws rdma::Error.
Finding try_fabric(const std::string& fabric, const Options& options) {
  constexpr std::string_view kSample = "written on one side and read on the other";
  const rdma::Options choice{.fabric = fabric, .device = options.device, .ip = "127.0.0.1"};
  const rdma::Export offer = rdma::export_arena(size_t{64} << 10, choice);
  const rdma::Endpoints endpoints = rdma::open_endpoints(choice);
  rdma::Exporter& exporter = *offer.exporters.front();
  rdma::Endpoint& endpoint = *endpoints.best_first.front();
  kSample.copy(offer.arena.data(), kSample.size());

  const Prober::Serve serve = [&] { exporter.progress(); };
  const std::unique_ptr<rdma::Admission> admission = exporter.admit(endpoint.address());
  Prober prober(endpoint, options.timeout_ms);
  prober.connect(choice.ip, admission->ticket(), offer.arena.size(), serve);
  if (prober.read(kSample.size(), serve) != kSample) throw rdma::Error("a read gave wrong bytes");

  Finding finding{.name = std::string(endpoint.name()),
                  .one_sided = prober.reads_unaided(fabric == "tcp" ? 100 : 2000, serve)};
  if (fabric == "shm" && number_in_file("/proc/sys/kernel/yama/ptrace_scope") != 0) {
    finding.one_sided = false;
    finding.detail = "not one-sided between two programs, unless kernel.yama.ptrace_scope is 0";
  } else if (!*finding.one_sided) {
    finding.detail = "not one-sided: the server's CPU serves each read";
  } else if (endpoint.device().empty()) {
    finding.detail = "one-sided, within this host only";
  } else {
    finding.detail = "one-sided, on " + endpoint.device();
  }
  for (const std::string& warning : offer.warnings) {
    finding.status = Status::kWarning;
    finding.detail += "; " + warning;
  }
  return finding;
}

std::vector<Finding> judge_fabrics(const std::vector<rdma::Device>& devices,
                                   const Options& options) {
  const auto has_device = [&](bool efa) {
    return std::any_of(devices.begin(), devices.end(),
                       [&](const rdma::Device& device) { return device.efa == efa; });
  };
  const auto failure_of = [&](const std::string& fabric) {
    if (fabric == options.fabric || fabric == "local") return Status::kFailed;
    if (fabric == "srd" && has_device(true)) return Status::kFailed;
    if (fabric == "verbs" && has_device(false)) return Status::kFailed;
    // Where `efa` fails, `auto` still has srd.
    return fabric == "efa" && has_device(true) ? Status::kWarning : Status::kAbsent;
  };
  std::vector<Finding> findings;
  for (const char* fabric : {"local", "efa", "srd", "verbs", "shm", "tcp"}) {
    if (options.fabric != "auto" && options.fabric != fabric) continue;
    try {
      findings.push_back(try_fabric(fabric, options));
    } catch (const rdma::Unavailable& error) {
      findings.push_back({fabric, failure_of(fabric), std::string(error.cause())});
    } catch (const rdma::Error& error) {
      findings.push_back({fabric, failure_of(fabric), error.what()});
    }
  }
  return findings;
}

bool may_lock_any_amount() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

Finding judge_memlock(const std::vector<rdma::Device>& devices, const Options& options) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_max == RLIM_INFINITY) return {"memlock", Status::kOk, "unlimited"};
  if (may_lock_any_amount()) {
    return {"memlock", Status::kOk,
            "no limit for this user, who has CAP_IPC_LOCK; check the service's user too"};
  }
  const std::string size = format_size(limit.rlim_max);
  if (devices.empty()) return {"memlock", Status::kOk, size + ", and no device to pin memory for"};
  const uint64_t pinned_bytes = options.arena_bytes * devices.size();
  constexpr const char* kRings = "; --fabric-writes yes pins up to fabric-write-memory more";
  if (limit.rlim_max > pinned_bytes) return {"memlock", Status::kOk, size + kRings};
  return {"memlock", Status::kWarning,
          fmt::format("a server with an arena of {} needs more than {}{}{}",
                      format_size(options.arena_bytes), format_size(pinned_bytes), kRings,
                      rdma::memlock_advice(ENOMEM))};
}

Finding judge_huge_pages(bool has_device, const Options& options) {
  const uint64_t free = number_in_file("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages");
  const uint64_t taken = number_in_file("/sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages");
  const uint64_t usable = free - std::min(free, taken);
  const uint64_t needed = (options.arena_bytes + rdma::kHugePageBytes - 1) / rdma::kHugePageBytes;
  const std::string count = fmt::format("{} free, and an arena of {} takes {}", usable,
                                        format_size(options.arena_bytes), needed);
  if (usable >= needed) return {"huge-pages", Status::kOk, count};
  return {"huge-pages", has_device ? Status::kWarning : Status::kAbsent,
          count +
              "; it will use ordinary pages, of which a NIC can register only so many. "
              "Reserve more with `sysctl vm.nr_hugepages=N`"};
}

Finding judge_libfabric() {
  try {
    return {"libfabric", Status::kOk, rdma::libfabric_version()};
  } catch (const rdma::Error& error) {
    return {"libfabric", Status::kAbsent, error.what()};
  }
}

}  // namespace

void examine_host(const Options& options, Report& report) {
  report.fake_device = rdma::fake_device_loaded();
  std::vector<rdma::Device> devices = rdma::list_devices();
  const std::string misnamed = rdma::no_such_device(options.device, devices);
  if (!options.device.empty()) {
    std::erase_if(devices, [&](const auto& device) { return device.name != options.device; });
  }
  if (!options.device.empty() && devices.empty()) {
    report.devices = {{options.device, Status::kFailed, misnamed}};
  } else {
    report.devices = judge_devices(devices, options);
  }
  report.fabrics = judge_fabrics(devices, options);
  report.writes = examine_writes(devices, report.fabrics, options);
  report.host = {judge_libfabric(), judge_memlock(devices, options),
                 judge_huge_pages(!devices.empty(), options)};
}

}  // namespace stele::doctor
