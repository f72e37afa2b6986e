// The fabrics `efa-direct` and `efa`.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "rdma/backends.h"
#include "rdma/devices.h"
#include "rdma/diagnosis.h"
#include "rdma/ofi/efa_port.h"
#include "rdma/ofi/endpoint.h"

namespace stele::rdma {
namespace ofi {
namespace {

constexpr int64_t kHandshakeNs = kSecond;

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
    if (!nic_.direct()) newcomers_.emplace_back(admitted_ns_ + kHandshakeNs, entry);
    return std::make_unique<EfaAdmission>(to_wire(name(), ticket_), std::move(entry));
  }

  // `efa` reads by device only after a handshake that the server must answer. A reader starts it
  // as soon as it is admitted, so the server polls ever more slowly from then on.
  int64_t progress() override {
    if (nic_.direct()) return kUntilReadable;
    serve(port_.cq());
    port_.discard_events();
    const int64_t now_ns = monotonic_ns();
    while (!newcomers_.empty() && newcomers_.front().first < now_ns) newcomers_.pop_front();
    return std::clamp((now_ns - admitted_ns_) / 16, kMillisecond, 100 * kMillisecond);
  }

 private:
  EfaNic nic_;
  Domain domain_;
  Owned<fid_mr> mr_;
  EfaPort port_;
  EfaTicket ticket_;
  int64_t admitted_ns_ = 0;
  // Removing an address frees what its handshake still uses, so each is held until this time.
  std::deque<std::pair<int64_t, std::shared_ptr<AvEntry>>> newcomers_;
};

class EfaLink final : public Link {
 public:
  EfaLink(const EfaPort& port, std::shared_ptr<AvEntry> entry, const Region& arena)
      : entry_(std::move(entry)) {
    target_ = {port.ep(), port.cq(), entry_->index(), arena};
  }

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
                                 .defers_doorbell = nic.direct(),
                                 // The first one's answer may overtake the handshake.
                                 .greetings = nic.direct() ? 0 : 2}),
        direct_(nic.direct()),
        port_(domain(), nic) {}

  std::string address() const override { return to_wire(name(), port_.address()); }

  std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) override {
    const auto parsed = from_wire<EfaTicket>(name(), "ticket", ticket);
    parsed.arena.require_bytes(arena_bytes);
    forget_predecessors(parsed.server.name);
    std::shared_ptr<AvEntry> entry = port_.insert(parsed.server);
    if (!direct_) remember(entry);
    port_.discard_events();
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

  void forget_predecessors(const EfaName& server) {
    std::erase_if(remembered_, [&](const auto& entry) {
      return entry->name().same_queue_pair(server) && entry->name().qkey != server.qkey;
    });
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

// Nothing but handshakes is ever received. `efa` pins a packet buffer for each entry of both
// queues, which at their full size is several times the default memlock limit.
void shrink_queues(const EfaNic& nic) {
  size_t& sends = nic.offer->tx_attr->size;
  size_t& receives = nic.offer->rx_attr->size;
  sends = std::min<size_t>(sends, nic.direct() ? kMaxQueueDepth : 256);
  receives = std::min<size_t>(receives, 64);
}

// The fault that makes the writes possible came with 1.18.1, but libfabric tells only its first two
// numbers. Nothing of the provider's may be opened before this check.
void require_sound_provider() {
  const uint32_t version = library().version;
  if (version < FI_VERSION(1, 18) || version >= kFirstSoundEfaDirect) return;
  const bool crashes = version == FI_VERSION(2, 4);
  throw Error(fmt::format(
      "the efa provider of libfabric {} makes all registered memory remotely writable where the "
      "device can write{}; use --fabric srd or auto, or install libfabric 2.5 or later",
      libfabric_version(), crashes ? ", and crashes on a peer in another Availability Zone" : ""));
}

Nics find_efa_nics(const std::vector<Device>& devices, const char* fabric) {
  require_sound_provider();
  Nics nics;
  for (const EfaNic& nic : match_efa_nics(devices, fabric, Use::kReads)) {
    shrink_queues(nic);
    nics.push_back(
        {nic.device.name,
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
      "it takes libfabric 2.5 (this is {}) and a device with RDMA write; srd serves as well",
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
