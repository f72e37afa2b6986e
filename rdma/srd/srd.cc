// The `srd` fabric: RDMA reads on EFA through rdma-core alone. It serves every device that can
// read, whichever libfabric the host has.
#include <algorithm>
#include <cerrno>

#include "rdma/backends.h"
#include "rdma/backlog.h"
#include "rdma/diagnosis.h"
#include "rdma/memory.h"
#include "rdma/srd/queue_pair.h"

namespace stele::rdma {
namespace srd {
namespace {

class SrdAdmission final : public Admission {
 public:
  SrdAdmission(const Ticket& ticket, std::shared_ptr<ibv_ah> handle)
      : ticket_(ticket), handle_(std::move(handle)) {}
  std::string ticket() const override { return to_wire(kName, ticket_); }

 private:
  Ticket ticket_;
  std::shared_ptr<ibv_ah> handle_;
};

class SrdExporter final : public Exporter {
 public:
  SrdExporter(const Device& device, std::span<char> arena)
      : pair_(device, QueuePair::Use::kReads, {1, 1}),
        arena_(pair_.register_memory(arena, IBV_ACCESS_REMOTE_READ)) {}

  std::string_view name() const override { return kName; }
  int64_t progress() override { return kUntilReadable; }
  int wait_fd() const override { return -1; }

  std::unique_ptr<Admission> admit(std::string_view reader_address) override {
    const auto reader = from_wire<Address>(kName, "address", reader_address);
    const Region arena{reinterpret_cast<uintptr_t>(arena_->addr), arena_->length, arena_->rkey};
    return std::make_unique<SrdAdmission>(Ticket{pair_.address(), arena},
                                          pair_.address_handle(reader.gid));
  }

 private:
  QueuePair pair_;
  verbs::Owned<ibv_mr> arena_;
};

struct SrdPeer final : Peer {
  SrdPeer(const Ticket& from, std::shared_ptr<ibv_ah> through)
      : ticket(from), handle(std::move(through)) {}
  State state() override { return State::kReady; }
  std::string failure() const override { return {}; }

  Ticket ticket;
  std::shared_ptr<ibv_ah> handle;
};

enum class Pinning { kAtOnce, kWhenConnected };

class SrdEndpoint final : public Endpoint {
 public:
  SrdEndpoint(const Device& device, Pinning pinning)
      : device_(device),
        pair_(device, QueuePair::Use::kReads, {kMaxQueueDepth, 1}),
        handle_by_tag_(pair_.depth()),
        backlog_(pair_.depth()) {
    if (pinning == Pinning::kAtOnce) pin_landing();
  }
  ~SrdEndpoint() override { pair_.stop(); }

  std::string_view name() const override { return kName; }
  std::string device() const override { return device_.name; }
  std::string address() const override { return to_wire(kName, pair_.address()); }
  Limits limits() const override {
    return {.max_read_bytes = std::min<uint32_t>(device_.max_read_bytes, kLandingBytes / 2),
            .queue_depth = pair_.depth(),
            .synchronous = false};
  }
  std::span<char> landing() override { return landing_.mapping.bytes(); }

  std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) override {
    const auto parsed = from_wire<Ticket>(kName, "ticket", ticket);
    parsed.arena.require_bytes(arena_bytes);
    if (!landing_mr_) pin_landing();
    return std::make_unique<SrdPeer>(parsed, pair_.address_handle(parsed.server.gid));
  }

  size_t post(std::span<const Read> reads) override {
    reads = reads.first(std::min<size_t>(reads.size(), pair_.depth() - in_flight_));
    if (reads.empty()) return 0;
    ibv_qp_ex* queue = pair_.send_queue();
    ibv_wr_start(queue);
    for (const Read& read : reads) {
      const auto& peer = *static_cast<const SrdPeer*>(read.peer);
      const auto& [server, arena] = peer.ticket;
      queue->wr_id = read.tag;
      queue->wr_flags = IBV_SEND_SIGNALED;
      ibv_wr_rdma_read(queue, static_cast<uint32_t>(arena.key), arena.base + read.offset);
      ibv_wr_set_sge(queue, landing_mr_->lkey, reinterpret_cast<uintptr_t>(read.into), read.bytes);
      ibv_wr_set_ud_addr(queue, peer.handle.get(), server.qp_number, server.qkey);
      handle_by_tag_[read.tag] = peer.handle;
    }
    in_flight_ += reads.size();
    if (const int error = ibv_wr_complete(queue)) {
      post_error_ = error;  // and the whole batch was rolled back
      for (const Read& read : reads) finish(read.tag, false);
    }
    return reads.size();
  }

  size_t poll(std::span<Completion> completions) override {
    reap();
    return backlog_.take(completions);
  }

  std::string last_error() const override {
    if (post_error_ != 0) return "the device refused a batch of reads: " + errno_text(post_error_);
    return status_ != 0 ? explain_efa_status(status_) : std::string();
  }

  int wait_fd() const override { return pair_.channel() != nullptr ? pair_.channel()->fd : -1; }

  bool prepare_wait() override {
    if (!pair_.request_notification()) return false;
    reap();  // what completed before the request raises no event
    return backlog_.empty();
  }

 private:
  void pin_landing() {
    landing_mr_ = pair_.register_memory(landing_.mapping.bytes(), IBV_ACCESS_LOCAL_WRITE);
  }

  void reap() {
    ibv_cq_ex* cq = pair_.completion_queue();
    ibv_poll_cq_attr attributes{};
    if (in_flight_ == 0 || ibv_start_poll(cq, &attributes) != 0) return;
    do {
      const bool ok = cq->status == IBV_WC_SUCCESS;
      if (!ok) {
        status_ = static_cast<int>(ibv_wc_read_vendor_err(cq));
        post_error_ = 0;
      }
      finish(static_cast<uint32_t>(cq->wr_id), ok);
    } while (ibv_next_poll(cq) == 0);
    ibv_end_poll(cq);
  }

  void finish(uint32_t tag, bool ok) {
    handle_by_tag_[tag].reset();
    --in_flight_;
    backlog_.add({tag, ok});
  }

  Device device_;
  Memory landing_ = map_private(kLandingBytes);
  QueuePair pair_;
  verbs::Owned<ibv_mr> landing_mr_;
  // A read keeps its address handle alive, since the Peer may go first.
  std::vector<std::shared_ptr<ibv_ah>> handle_by_tag_;
  Backlog backlog_;
  size_t in_flight_ = 0;
  int status_ = 0;
  int post_error_ = 0;
};

Nics find_srd_nics(const Options& options, Pinning pinning) {
  Nics nics;
  for (const Device& device : usable_efa_devices(options.device)) {
    nics.push_back(
        {device.name,
         [=](std::span<char> arena) { return std::make_unique<SrdExporter>(device, arena); },
         [=] { return std::make_unique<SrdEndpoint>(device, pinning); }});
  }
  return nics;
}

}  // namespace
}  // namespace srd

Nics find_srd(const Options& options) { return srd::find_srd_nics(options, srd::Pinning::kAtOnce); }

Nics find_spare_srd(const Options& options) {
  return srd::find_srd_nics(options, srd::Pinning::kWhenConnected);
}

}  // namespace stele::rdma
