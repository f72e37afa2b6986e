// Writes on EFA through libfabric's `efa-direct`.
#include "rdma/efa_writes.h"

#include <fmt/core.h>

#include <cstdlib>
#include <optional>

#include "rdma/backends.h"
#include "rdma/diagnosis.h"
#include "rdma/ofi/efa_port.h"
#include "rdma/ofi/write_queues.h"

namespace stele::rdma {
namespace ofi {
namespace {

class EfaWriteLink final : public WriteLink {
 public:
  EfaWriteLink(const Domain& domain, EfaPort& port, WritePort::Role role, uint16_t tag,
               RingMemory rings)
      : port_(port), role_(role), tag_(tag), rings_(std::in_place, domain, rings) {}

  std::string offer() const override {
    const EfaName& own = port_.address().name;
    return efa::WriteOffer{{own.gid, own.qp_number, own.qkey}, rings_->inbox(), tag_}.encode();
  }

  bool connect(std::string_view offer, std::string_view /*peer_ip*/) override {
    const auto peer = efa::WriteOffer::decode(offer, rings_->inbox().bytes);
    entry_ = port_.insert({{.gid = peer.address.gid,
                            .qp_number = static_cast<uint16_t>(peer.address.qp_number),
                            .qkey = peer.address.qkey}});
    port_.discard_events();
    target_ = {port_.ep(), entry_->index(), peer.inbox, peer.immediate(), true};
    return role_ == WritePort::Role::kDialer;
  }

  Posted post(std::span<WriteRequest* const> requests) override {
    return rings_->post(target_, requests);
  }

  bool revoke() override {
    rings_.reset();
    return false;
  }

 private:
  EfaPort& port_;
  WritePort::Role role_;
  uint16_t tag_;
  std::shared_ptr<AvEntry> entry_;
  std::optional<RegisteredRings> rings_;
  WriteTarget target_;
};

Offer with_queues_for(const EfaNic& nic, size_t max_pairs) {
  Offer offer = copy_info(*nic.offer);
  const QueueSizes sizes = QueueSizes::for_pairs(max_pairs).within(
      {offer->tx_attr->size, offer->rx_attr->size}, nic.device.max_completions);
  offer->tx_attr->size = sizes.sends;
  offer->rx_attr->size = sizes.receives;
  return offer;
}

class EfaWriteDevice final : public WriteDevice, private CompletionReader::Listener {
 public:
  EfaWriteDevice(const EfaNic& nic, size_t max_pairs)
      : domain_(with_queues_for(nic, max_pairs)),
        reader_(domain_, *this),
        port_(std::in_place, domain_, nic),
        wait_fd_(wait_fd_of(port_->cq()->fid)) {
    if (wait_fd_ < 0) throw Error(efa::kNoNotifications);
    reader_.start(port_->ep(), port_->cq());
  }

  Traits traits() const override {
    return {kEfaDirect, efa::kFamily, domain_.info().tx_attr->size};
  }

  std::unique_ptr<WriteLink> open(WritePort::Role role, uint16_t tag, RingMemory rings) override {
    return std::make_unique<EfaWriteLink>(domain_, *port_, role, tag, rings);
  }

  bool poll(WriteEvents& events) override { return reader_.poll(events); }
  int wait_fd() const override { return wait_fd_; }
  bool prepare_wait() override { return domain_.prepare_wait(port_->cq()->fid); }
  void stop() override { port_.reset(); }

 private:
  void on_immediate(uint32_t immediate, WriteEvents& events) override {
    efa::report_arrival(immediate, events);
  }

  void on_write_error(const fi_cq_err_entry& error, WriteEvents& events) override {
    events.on_completion(error.op_context, explain_efa_write_status(std::abs(error.prov_errno)));
  }

  bool on_receive_error(const fi_cq_err_entry& error, WriteEvents& events) override {
    const bool stopped = std::abs(error.prov_errno) == efa::kFlushed;
    if (stopped) events.on_breakdown(efa::kStopped);
    return !stopped;
  }

  void on_receive_refused(WriteEvents& events) override { events.on_breakdown(efa::kStopped); }

  Domain domain_;
  CompletionReader reader_;
  std::optional<EfaPort> port_;
  int wait_fd_;
};

}  // namespace
}  // namespace ofi

WriteNics find_efa_direct_writes(const Options& options) {
  const std::vector<Device> devices = writing_efa_devices(options.device);
  if (ofi::library().version < ofi::kFirstSoundEfaDirect) return {};
  WriteNics nics;
  for (const ofi::EfaNic& nic : ofi::match_efa_nics(devices, ofi::kEfaDirect, ofi::Use::kWrites)) {
    nics.push_back({nic.device.name, [=](bool /*accepts*/, size_t max_pairs) {
                      return std::make_unique<ofi::EfaWriteDevice>(nic, max_pairs);
                    }});
  }
  return nics;
}

}  // namespace stele::rdma
