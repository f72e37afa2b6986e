#include "rdma/ofi/efa_port.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <rdma/fi_cm.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

// Null unless the program is built with a leak checker.
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();

namespace stele::rdma::ofi {
namespace {

// FI_OPT_EFA_EMULATED_READ, which libfabric has from 1.18.
constexpr int kEmulatedReadOption = -(0xefa << 16) + 1;
// `efa` emulates reads between this part and any other.
constexpr uint32_t kFirstEfaPart = 0xefa0;

// libfabric 1.17 loses 136 bytes with each endpoint, which would fail every sanitized run.
struct ProviderLeakExcuse {
  ProviderLeakExcuse() {
    if (__lsan_disable != nullptr) __lsan_disable();
  }
  ~ProviderLeakExcuse() {
    if (__lsan_enable != nullptr) __lsan_enable();
  }
};

// libfabric 1.17 creates a queue in /dev/shm even when it is told not to use one, and a killed
// process would leave it there.
void unlink_unused_shm_queue(const EfaName& name) {
  std::array<char, INET6_ADDRSTRLEN> gid{};
  inet_ntop(AF_INET6, name.gid.data(), gid.data(), gid.size());
  const std::string path = fmt::format("/dev/shm/{}_{:04x}_{:08x}_{:04x}", gid.data(),
                                       name.qp_number, name.qkey, getuid());
  unlink(path.c_str());
}

}  // namespace

std::vector<EfaNic> match_efa_nics(const std::vector<Device>& devices, const char* fabric,
                                   Use use) {
  std::vector<EfaNic> nics;
  const std::vector<Offer> offers = find_offers("efa", FI_EP_RDM, use, fabric);
  for (const Device& device : devices) {
    const auto offer = std::find_if(offers.begin(), offers.end(), [&](const Offer& candidate) {
      return candidate->domain_attr->name == device.name + "-rdm";
    });
    if (offer == offers.end()) continue;
    // The provider falls back to the default class if the device refuses this one.
    (*offer)->tx_attr->tclass = FI_TC_LOW_LATENCY;
    nics.push_back({device, fabric, *offer, use});
  }
  return nics;
}

AvEntry::AvEntry(std::shared_ptr<fid_av> av, const EfaName& name,
                 std::shared_ptr<AvEntry> predecessor)
    : av_(std::move(av)), name_(name), predecessor_(std::move(predecessor)) {
  if (fi_av_insert(av_.get(), &name_, 1, &index_, 0, nullptr) != 1) {
    throw Error(
        "cannot create an address handle: the device has none left, or the other host is in "
        "another Availability Zone or VPC");
  }
}

AvEntry::~AvEntry() { fi_av_remove(av_.get(), &index_, 1, 0); }

EfaPort::EfaPort(const Domain& domain, const EfaNic& nic)
    : direct_(nic.direct()),
      av_(domain.open_address_vector()),
      eq_(domain.open_event_queue()),
      cq_(domain.open_completion_queue(true, nic.use)) {
  const SignalGuard guard;
  {
    const ProviderLeakExcuse excuse;
    ep_ = domain.open_endpoint(domain.info(), cq_.get(), av_->fid);
  }
  check(fi_ep_bind(ep_.get(), &eq_->fid, 0), "bind an event queue");
  check(fi_enable(ep_.get()), "enable the endpoint");
  size_t bytes = sizeof address_.name;
  check(fi_getname(&ep_->fid, &address_.name, &bytes), "read the endpoint's address");
  address_.part_id = nic.device.part_id;
  if (!direct_) unlink_unused_shm_queue(address_.name);
  if (reads_are_emulated()) {
    throw Error(
        "libfabric would emulate reads with the server's CPU; unset FI_EFA_USE_DEVICE_RDMA, or "
        "use --fabric srd");
  }
}

// libfabric 2.5 uses freed memory if it closes an endpoint whose queue has stopped at an error.
EfaPort::~EfaPort() {
  fi_cq_err_entry error{};
  fi_cq_readerr(cq_.get(), &error, 0);
}

bool EfaPort::reads_are_emulated() const {
  bool emulated = true;
  size_t bytes = sizeof emulated;
  if (fi_getopt(&ep_->fid, FI_OPT_ENDPOINT, kEmulatedReadOption, &emulated, &bytes) == 0) {
    return emulated;
  }
  // Older versions cannot be asked. Loading sets this variable only if the devices can read.
  return !direct_ && std::getenv("FI_EFA_USE_DEVICE_RDMA") == nullptr;
}

std::shared_ptr<AvEntry> EfaPort::insert(const EfaAddress& other) {
  if (!direct_ && (other.part_id == kFirstEfaPart) != (address_.part_id == kFirstEfaPart)) {
    throw Error("the two EFA devices are of generations that cannot read from each other");
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.expired(); });
  std::shared_ptr<AvEntry> predecessor;
  for (const auto& held : entries_) {
    std::shared_ptr<AvEntry> entry = held.lock();
    if (!entry->name().same_queue_pair(other.name)) continue;
    if (entry->name().qkey == other.name.qkey) return entry;
    predecessor = std::move(entry);
  }
  auto entry = std::make_shared<AvEntry>(av_, other.name, std::move(predecessor));
  entries_.push_back(entry);
  return entry;
}

void EfaPort::discard_events() const {
  for (fi_eq_err_entry error{}; fi_eq_readerr(eq_.get(), &error, 0) > 0;) error = {};
}

}  // namespace stele::rdma::ofi
