// Writes on EFA through rdma-core alone.
#include <array>

#include "rdma/backends.h"
#include "rdma/diagnosis.h"
#include "rdma/efa_writes.h"
#include "rdma/srd/queue_pair.h"
#include "rdma/system.h"

namespace stele::rdma {
namespace srd {
namespace {

class SrdWriteLink final : public WriteLink {
 public:
  SrdWriteLink(QueuePair& pair, WritePort::Role role, uint16_t tag, RingMemory rings)
      : pair_(pair),
        role_(role),
        tag_(tag),
        inbox_(pair.register_memory(rings.inbox, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)),
        outbox_(pair.register_memory(rings.outbox, 0)) {}

  std::string offer() const override {
    const Region inbox{reinterpret_cast<uintptr_t>(inbox_->addr), inbox_->length, inbox_->rkey};
    return efa::WriteOffer{pair_.address(), inbox, tag_}.encode();
  }

  bool connect(std::string_view offer, std::string_view /*peer_ip*/) override {
    peer_ = efa::WriteOffer::decode(offer, inbox_->length);
    handle_ = pair_.address_handle(peer_.address.gid);
    return role_ == WritePort::Role::kDialer;
  }

  Posted post(std::span<WriteRequest* const> requests) override {
    const auto outbox = reinterpret_cast<uintptr_t>(outbox_->addr);
    ibv_qp_ex* queue = pair_.send_queue();
    ibv_wr_start(queue);
    for (const WriteRequest* request : requests) {
      const auto [offset, bytes, signal] = request->write;
      queue->wr_id = reinterpret_cast<uintptr_t>(request);
      queue->wr_flags = IBV_SEND_SIGNALED;
      ibv_wr_rdma_write_imm(queue, static_cast<uint32_t>(peer_.inbox.key),
                            peer_.inbox.base + offset, peer_.immediate() | signal);
      ibv_wr_set_sge(queue, outbox_->lkey, outbox + offset, bytes);
      ibv_wr_set_ud_addr(queue, handle_.get(), peer_.address.qp_number, peer_.address.qkey);
    }
    // A failure rolls the whole batch back.
    const int error = ibv_wr_complete(queue);
    if (error != 0) return {0, "the device refused a batch of writes: " + errno_text(error)};
    return {requests.size()};
  }

  bool revoke() override {
    inbox_.reset();
    outbox_.reset();
    return false;
  }

 private:
  QueuePair& pair_;
  WritePort::Role role_;
  uint16_t tag_;
  std::shared_ptr<ibv_ah> handle_;
  verbs::Owned<ibv_mr> inbox_;
  verbs::Owned<ibv_mr> outbox_;
  efa::WriteOffer peer_{};
};

class SrdWriteDevice final : public WriteDevice {
 public:
  SrdWriteDevice(const Device& device, size_t max_pairs)
      : pair_(device, QueuePair::Use::kWrites, QueueSizes::for_pairs(max_pairs)) {
    if (pair_.channel() == nullptr) throw Error(efa::kNoNotifications);
    discard_mr_ = pair_.register_memory(discard_, IBV_ACCESS_LOCAL_WRITE);
    for (size_t posted = 0; posted < pair_.receive_depth(); posted += kBatch) {
      const int error = post_receives(std::min(kBatch, pair_.receive_depth() - posted));
      if (error != 0) {
        pair_.stop();
        throw Error("cannot post a receive: " + errno_text(error));
      }
    }
  }

  Traits traits() const override { return {kName, efa::kFamily, pair_.depth()}; }

  std::unique_ptr<WriteLink> open(WritePort::Role role, uint16_t tag, RingMemory rings) override {
    return std::make_unique<SrdWriteLink>(pair_, role, tag, rings);
  }

  bool poll(WriteEvents& events) override {
    reap();
    size_t used_receives = 0;
    for (const Entry& entry : std::span(entries_).first(reaped_)) {
      if (entry.id != kReceiveId) {
        events.on_completion(reinterpret_cast<void*>(entry.id),  // NOLINT(*-int-to-ptr)
                             entry.ok ? std::string() : explain_efa_write_status(entry.status));
      } else if (!entry.ok && entry.status == efa::kFlushed) {
        events.on_breakdown(efa::kStopped);
      } else {
        ++used_receives;
        if (entry.arrival) efa::report_arrival(entry.immediate, events);
      }
    }
    if (used_receives > 0 && post_receives(used_receives) != 0) events.on_breakdown(efa::kStopped);
    return std::exchange(reaped_, 0) > 0;
  }

  int wait_fd() const override { return pair_.channel()->fd; }

  bool prepare_wait() override {
    if (!pair_.request_notification()) return false;
    reap();  // what completed before the request raises no event
    return reaped_ == 0;
  }

  void stop() override { pair_.stop(); }

 private:
  // A write's id is an address.
  static constexpr uint64_t kReceiveId = 1;

  struct Entry {
    uint64_t id;
    bool ok;
    bool arrival;  // a receive can also be used up by a message, which nobody should send
    int status;
    uint32_t immediate;
  };

  void reap() {
    ibv_cq_ex* cq = pair_.completion_queue();
    ibv_poll_cq_attr attributes{};
    if (reaped_ > 0 || ibv_start_poll(cq, &attributes) != 0) return;
    do {
      Entry& entry = entries_[reaped_++];
      entry = {.id = cq->wr_id, .ok = cq->status == IBV_WC_SUCCESS};
      if (!entry.ok) {
        entry.status = static_cast<int>(ibv_wc_read_vendor_err(cq));
      } else if (ibv_wc_read_opcode(cq) == IBV_WC_RECV_RDMA_WITH_IMM) {
        entry.arrival = true;
        entry.immediate = ibv_wc_read_imm_data(cq);
      }
    } while (reaped_ < kBatch && ibv_next_poll(cq) == 0);
    ibv_end_poll(cq);
  }

  // 1 to kBatch of them, with one doorbell. Returns an errno value.
  int post_receives(size_t count) {
    ibv_sge buffer{reinterpret_cast<uintptr_t>(discard_.data()), kDiscardBytes, discard_mr_->lkey};
    std::array<ibv_recv_wr, kBatch> receives;
    for (size_t i = 0; i < count; ++i) {
      receives[i] = {kReceiveId, i + 1 < count ? &receives[i + 1] : nullptr, &buffer, 1};
    }
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(pair_.get(), receives.data(), &refused);
  }

  std::array<char, kDiscardBytes> discard_{};
  QueuePair pair_;
  verbs::Owned<ibv_mr> discard_mr_;
  std::array<Entry, kBatch> entries_{};
  size_t reaped_ = 0;  // entries that poll() has yet to report
};

}  // namespace
}  // namespace srd

WriteNics find_srd_writes(const Options& options) {
  WriteNics nics;
  for (const Device& device : writing_efa_devices(options.device)) {
    nics.push_back({device.name, [=](bool /*accepts*/, size_t max_pairs) {
                      return std::make_unique<srd::SrdWriteDevice>(device, max_pairs);
                    }});
  }
  return nics;
}

}  // namespace stele::rdma
