// The fabrics `efa-direct` and `efa`: one connectionless endpoint on each side, and an address
// handle for every host at the other end.
#include <fmt/core.h>
#include <rdma/fi_cm.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "rdma/backends.h"
#include "rdma/devices.h"
#include "rdma/diagnosis.h"
#include "rdma/handle_table.h"
#include "rdma/ofi/endpoint.h"

namespace stele::rdma {
namespace ofi {
namespace {

constexpr const char* kEfaDirect = "efa-direct";
constexpr const char* kEfaClassic = "efa";

// FI_OPT_EFA_EMULATED_READ, which libfabric has from 1.18.
constexpr int kEmulatedReadOption = -(0xefa << 16) + 1;
// `efa` emulates reads between this part and any other.
constexpr uint32_t kFirstEfaPart = 0xefa0;

using EfaName = std::array<char, 32>;  // GID, queue pair number and qkey

struct EfaAddress {
  EfaName name;
  uint64_t part_id;
};

struct EfaTicket {
  EfaAddress server;
  Region arena;
};

struct EfaNic {
  Device device;
  std::string_view fabric;
  Offer offer;

  bool direct() const { return fabric == kEfaDirect; }
};

// An entry in an address vector. It keeps the vector open, since reads may outlast the endpoint's
// other members.
class AvEntry {
 public:
  AvEntry(std::shared_ptr<fid_av> av, const EfaName& name) : av_(std::move(av)) {
    if (fi_av_insert(av_.get(), name.data(), 1, &index_, 0, nullptr) != 1) {
      throw Error(
          "cannot create an address handle: the device has none left, or the other host is in "
          "another Availability Zone or VPC");
    }
  }
  AvEntry(const AvEntry&) = delete;
  AvEntry& operator=(const AvEntry&) = delete;
  ~AvEntry() { fi_av_remove(av_.get(), &index_, 1, 0); }

  fi_addr_t index() const { return index_; }

 private:
  std::shared_ptr<fid_av> av_;
  fi_addr_t index_ = FI_ADDR_NOTAVAIL;
};

// What either side opens.
class EfaPort {
 public:
  EfaPort(const Domain& domain, const EfaNic& nic)
      : direct_(nic.direct()),
        av_(domain.open_address_vector()),
        cq_(domain.open_completion_queue(true)),
        ep_(domain.open_endpoint(domain.info(), cq_.get(), av_->fid)) {
    check(fi_enable(ep_.get()), "enable the endpoint");
    if (reads_are_emulated()) {
      throw Error(
          "libfabric would emulate reads with the server's CPU; unset FI_EFA_USE_DEVICE_RDMA, or "
          "use --fabric srd");
    }
    size_t bytes = address_.name.size();
    check(fi_getname(&ep_->fid, address_.name.data(), &bytes), "read the endpoint's address");
    address_.part_id = nic.device.part_id;
  }

  const EfaAddress& address() const { return address_; }
  fid_ep* ep() const { return ep_.get(); }
  fid_cq* cq() const { return cq_.get(); }

  std::shared_ptr<AvEntry> insert(const EfaAddress& other) {
    if (!direct_ && (other.part_id == kFirstEfaPart) != (address_.part_id == kFirstEfaPart)) {
      throw Error("the two EFA devices are of generations that cannot read from each other");
    }
    return entries_.acquire(other.name, [&] { return std::make_shared<AvEntry>(av_, other.name); });
  }

 private:
  bool reads_are_emulated() const {
    bool emulated = true;
    size_t bytes = sizeof emulated;
    if (fi_getopt(&ep_->fid, FI_OPT_ENDPOINT, kEmulatedReadOption, &emulated, &bytes) == 0) {
      return emulated;
    }
    // Older versions cannot be asked. Loading sets this variable only if the devices can read.
    return !direct_ && std::getenv("FI_EFA_USE_DEVICE_RDMA") == nullptr;
  }

  bool direct_;
  std::shared_ptr<fid_av> av_;
  Owned<fid_cq> cq_;
  Owned<fid_ep> ep_;
  EfaAddress address_{};
  HandleTable<EfaName, AvEntry> entries_;
};

class EfaAdmission final : public Admission {
 public:
  EfaAdmission(std::string ticket, std::shared_ptr<AvEntry> entry)
      : ticket_(std::move(ticket)), entry_(std::move(entry)) {}
  std::string ticket() const override { return ticket_; }

 private:
  std::string ticket_;
  std::shared_ptr<AvEntry> entry_;
};

class EfaExporter final : public Exporter {
 public:
  EfaExporter(const EfaNic& nic, std::span<char> arena)
      : nic_(nic),
        domain_(nic.offer),
        mr_(domain_.register_memory(arena, FI_REMOTE_READ)),
        port_(domain_, nic),
        ticket_{port_.address(), domain_.region(arena, mr_.get())} {}

  std::string_view name() const override { return nic_.fabric; }
  int wait_fd() const override { return -1; }

  std::unique_ptr<Admission> admit(std::string_view reader_address) override {
    auto entry = port_.insert(from_wire<EfaAddress>(name(), "address", reader_address));
    admitted_ns_ = monotonic_ns();
    return std::make_unique<EfaAdmission>(to_wire(name(), ticket_), std::move(entry));
  }

  // `efa` reads by device only after a handshake that the server must answer. A reader starts it
  // as soon as it is admitted, so the server polls ever more slowly from then on.
  int64_t progress() override {
    if (nic_.direct()) return kUntilReadable;
    serve(port_.cq());
    return std::clamp((monotonic_ns() - admitted_ns_) / 16, kMillisecondNs, 100 * kMillisecondNs);
  }

 private:
  EfaNic nic_;
  Domain domain_;
  Owned<fid_mr> mr_;
  EfaPort port_;
  EfaTicket ticket_;
  int64_t admitted_ns_ = 0;
};

class EfaLink final : public Link {
 public:
  EfaLink(const EfaPort& port, std::shared_ptr<AvEntry> entry, const Region& arena)
      : entry_(std::move(entry)) {
    target_ = {port.ep(), port.cq(), entry_->index(), arena};
  }
  bool advance() override { return true; }

 private:
  std::shared_ptr<AvEntry> entry_;
};

class EfaEndpoint final : public EndpointBase {
 public:
  explicit EfaEndpoint(const EfaNic& nic)
      : EndpointBase(nic.offer, {.name = nic.fabric,
                                 .device = nic.device.name,
                                 .max_read_bytes = nic.device.max_read_bytes,
                                 .shared_queues = true,
                                 .defers_doorbell = nic.direct()}),
        direct_(nic.direct()),
        port_(domain(), nic) {}

  std::string address() const override { return to_wire(name(), port_.address()); }

  std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) override {
    const auto parsed = from_wire<EfaTicket>(name(), "ticket", ticket);
    parsed.arena.require_bytes(arena_bytes);
    std::shared_ptr<AvEntry> entry = port_.insert(parsed.server);
    if (!direct_) remember(entry);
    return add_peer(std::make_unique<EfaLink>(port_, std::move(entry), parsed.arena));
  }

 private:
  static constexpr size_t kRememberedServers = 64;

  // A server shakes hands once with each address that it holds. A reader that forgot the handshake
  // while its old admission lived on would never get another, and so no device reads.
  void remember(const std::shared_ptr<AvEntry>& entry) {
    std::erase(remembered_, entry);
    if (remembered_.size() == kRememberedServers) remembered_.pop_front();
    remembered_.push_back(entry);
  }

  std::string explain(const fi_cq_err_entry& error) const override {
    constexpr int kLastDeviceStatus = 255;  // libfabric's own codes lie above
    const int status = std::abs(error.prov_errno);
    if (status > 0 && status <= kLastDeviceStatus) return explain_efa_status(status);
    return fmt::format("the read failed: {} (provider code {})", error_text(error.err), status);
  }

  bool direct_;
  std::deque<std::shared_ptr<AvEntry>> remembered_;  // oldest first
  EfaPort port_;
};

Nics find_efa_nics(const std::vector<Device>& devices, const char* fabric) {
  Nics nics;
  const std::vector<Offer> offers = find_offers("efa", FI_EP_RDM, fabric);
  for (const Device& device : devices) {
    const auto offer = std::find_if(offers.begin(), offers.end(), [&](const Offer& candidate) {
      return candidate->domain_attr->name == device.name + "-rdm";
    });
    if (offer == offers.end()) continue;
    const EfaNic nic{device, fabric, *offer};
    nics.push_back(
        {device.name,
         [=](std::span<char> arena) { return std::make_unique<EfaExporter>(nic, arena); },
         [=] { return std::make_unique<EfaEndpoint>(nic); }});
  }
  return nics;
}

}  // namespace
}  // namespace ofi

Nics find_efa_direct(const Options& options) {
  Nics nics = ofi::find_efa_nics(usable_efa_devices(options.device), ofi::kEfaDirect);
  if (!nics.empty()) return nics;
  throw Error(fmt::format(
      "it takes libfabric 2.1 (this is {}) and a device with RDMA write; srd serves as well",
      libfabric_version()));
}

Nics find_efa(const Options& options) {
  const std::vector<Device> devices = usable_efa_devices(options.device);
  for (const char* fabric : {ofi::kEfaDirect, ofi::kEfaClassic}) {
    Nics nics = ofi::find_efa_nics(devices, fabric);
    if (!nics.empty()) return nics;
  }
  throw Error(fmt::format("libfabric {} has no efa provider for {}; use --fabric srd",
                          libfabric_version(), devices.front().name));
}

}  // namespace stele::rdma
