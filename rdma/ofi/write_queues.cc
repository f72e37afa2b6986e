#include "rdma/ofi/write_queues.h"

#include <rdma/fi_rma.h>

#include <cstddef>

namespace stele::rdma::ofi {

static_assert(offsetof(WriteRequest, scratch) == 0 &&
              sizeof(WriteRequest::scratch) >= sizeof(fi_context2));

// FI_SEND would make the outbox remotely readable on EFA.
RegisteredRings::RegisteredRings(const Domain& domain, RingMemory rings)
    : outbox_(rings.outbox),
      inbox_mr_(domain.register_memory(rings.inbox, FI_REMOTE_WRITE)),
      outbox_mr_(domain.register_memory(rings.outbox, FI_WRITE)),
      inbox_(domain.region(rings.inbox, inbox_mr_.get())) {}

WriteLink::Posted RegisteredRings::post(const WriteTarget& to,
                                        std::span<WriteRequest* const> requests) const {
  // A device completes a write on delivery anyway. Unasked, tcp would while the bytes are still in
  // a socket, whose closing can lose them.
  constexpr uint64_t kFlags = FI_COMPLETION | FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA;
  void* descriptor = fi_mr_desc(outbox_mr_.get());
  for (size_t i = 0; i < requests.size(); ++i) {
    const auto [offset, bytes, signal] = requests[i]->write;
    const iovec local{outbox_.data() + offset, bytes};
    const fi_rma_iov remote{to.inbox.base + offset, bytes, to.inbox.key};
    const fi_msg_rma message{.msg_iov = &local,
                             .desc = &descriptor,
                             .iov_count = 1,
                             .addr = to.address,
                             .rma_iov = &remote,
                             .rma_iov_count = 1,
                             .context = requests[i],
                             .data = to.immediate | signal};
    const bool defer = to.defers_doorbell && i + 1 < requests.size();
    // The queue has room, so FI_EAGAIN is a failure too.
    const ssize_t result = fi_writemsg(to.ep, &message, kFlags | (defer ? FI_MORE : 0));
    if (result != 0) return {i, "cannot post a write: " + error_text(result)};
  }
  return {requests.size()};
}

CompletionReader::CompletionReader(const Domain& domain, Listener& listener)
    : listener_(listener),
      discard_mr_(domain.register_memory(discard_, FI_RECV)),
      receives_(domain.info().rx_attr->size) {}

void CompletionReader::start(fid_ep* ep, fid_cq* cq) {
  ep_ = ep;
  for (fi_context2& context : receives_) check(post_receive(&context), "post a receive");
  cq_ = cq;
}

bool CompletionReader::poll(WriteEvents& events) {
  if (cq_ == nullptr) return false;
  std::array<fi_cq_data_entry, WriteDevice::kBatch> entries;
  const ssize_t count = fi_cq_read(cq_, entries.data(), entries.size());
  if (count <= 0) return count == -FI_EAVAIL && take_error(events);
  for (const fi_cq_data_entry& entry : std::span(entries).first(static_cast<size_t>(count))) {
    // A message, which nobody should send, uses up a receive too. Under tcp an arrival does not.
    const bool received = is_receive(entry.op_context);
    if (received && post_receive(entry.op_context) != 0) listener_.on_receive_refused(events);
    if ((entry.flags & FI_REMOTE_WRITE) == 0) {
      if (!received) events.on_completion(entry.op_context, {});
    } else if ((entry.flags & FI_REMOTE_CQ_DATA) != 0) {
      listener_.on_immediate(static_cast<uint32_t>(entry.data), events);
    }
  }
  return true;
}

bool CompletionReader::take_error(WriteEvents& events) {
  fi_cq_err_entry error{};
  if (fi_cq_readerr(cq_, &error, 0) != 1) return false;
  if (!is_receive(error.op_context)) {
    listener_.on_write_error(error, events);
  } else if (listener_.on_receive_error(error, events) && post_receive(error.op_context) != 0) {
    listener_.on_receive_refused(events);
  }
  return true;
}

bool CompletionReader::is_receive(const void* context) const {
  return reinterpret_cast<uintptr_t>(context) - reinterpret_cast<uintptr_t>(receives_.data()) <
         receives_.size() * sizeof(fi_context2);
}

ssize_t CompletionReader::post_receive(void* context) {
  return fi_recv(ep_, discard_.data(), discard_.size(), fi_mr_desc(discard_mr_.get()),
                 FI_ADDR_UNSPEC, context);
}

}  // namespace stele::rdma::ofi
