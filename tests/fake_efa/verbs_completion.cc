// Verbs for completion queues and the channels on which a caller sleeps.
#include <infiniband/efadv.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/fake_efa/host.h"

namespace stele::fake_efa {
namespace {

ibv_wc_status verbs_status(Status status) {
  switch (status) {
    case Status::kOk:
      return IBV_WC_SUCCESS;
    case Status::kFlushed:
      return IBV_WC_WR_FLUSH_ERR;
    case Status::kBadAddressHandle:
      return IBV_WC_LOC_QP_OP_ERR;
    case Status::kBadLocalKey:
      return IBV_WC_LOC_PROT_ERR;
    case Status::kBadLength:
      return IBV_WC_LOC_LEN_ERR;
    case Status::kBadRemoteAddress:
      return IBV_WC_REM_ACCESS_ERR;
    case Status::kReset:
      return IBV_WC_REM_ABORT_ERR;
    case Status::kNoSuchQueuePair:
      return IBV_WC_REM_INV_RD_REQ_ERR;
    case Status::kReceiverNotReady:
      return IBV_WC_RNR_RETRY_EXC_ERR;
    case Status::kFeatureMismatch:
      return IBV_WC_REM_INV_REQ_ERR;
    case Status::kUnknownPeer:
      return IBV_WC_REM_OP_ERR;
    case Status::kStoppedResponding:
    case Status::kNeverAnswered:
      return IBV_WC_RESP_TIMEOUT_ERR;
  }
  return IBV_WC_GENERAL_ERR;
}

CompletionQueue& queue_of(ibv_cq_ex* queue) { return *static_cast<CompletionQueue*>(queue); }

int poll_next(ibv_cq_ex* handle) {
  CompletionQueue& queue = queue_of(handle);
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  if (queue.entries.empty()) host.engine.run();
  if (queue.entries.empty()) return ENOENT;
  queue.current = queue.entries.front();
  queue.entries.pop_front();
  if (queue.current.queue_pair == nullptr) return EINVAL;
  QueuePair& queue_pair = *queue.current.queue_pair;
  const bool received = (queue.current.opcode & IBV_WC_RECV) != 0;
  if (!queue.current.unsolicited) --(received ? queue_pair.receives_held : queue_pair.sends_held);
  queue.wr_id = queue.current.id;
  queue.status = verbs_status(queue.current.status);
  return 0;
}

void poll_end(ibv_cq_ex* queue) { queue_of(queue).polling.unlock(); }

int poll_start(ibv_cq_ex* queue, ibv_poll_cq_attr* attributes) {
  if (attributes->comp_mask != 0) return EINVAL;
  queue_of(queue).polling.lock();
  const int error = poll_next(queue);
  if (error != 0) poll_end(queue);
  return error;
}

int poll_many(ibv_cq* handle, int most, ibv_wc* into) {
  CompletionQueue& queue = CompletionQueue::of(handle);
  const std::lock_guard lock(queue.polling);
  int count = 0;
  for (; count < most; ++count) {
    if (const int error = poll_next(&queue)) return count > 0 || error == ENOENT ? count : -error;
    const Completion& completion = queue.current;
    ibv_wc& entry = into[count];
    entry = {};
    entry.wr_id = completion.id;
    entry.status = queue.status;
    entry.opcode = completion.opcode;
    entry.vendor_err = static_cast<uint32_t>(completion.status);
    entry.byte_len = completion.bytes;
    entry.imm_data = completion.immediate;
    entry.qp_num = completion.queue_pair_number;
    entry.src_qp = completion.from_queue_pair;
    entry.wc_flags = completion.flags;
    entry.slid = completion.from_address_handle;
  }
  return count;
}

// Only a completion that arrives after this raises an event, so a caller must poll once more.
int arm_queue(ibv_cq* queue, int solicited_only) {
  if (solicited_only != 0) return EOPNOTSUPP;
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  host.engine.run();
  CompletionQueue::of(queue).armed = true;
  return 0;
}

int read_unknown_sender(CompletionQueue::Extension* extension, ibv_gid* gid) {
  const Completion& completion = extension->queue->current;
  if (completion.from_address_handle != kNoAddressHandle) return -ENOENT;
  std::memcpy(gid, &completion.from, sizeof(*gid));
  return 0;
}

bool is_unsolicited(CompletionQueue::Extension* extension) {
  return extension->queue->current.unsolicited;
}

template <typename Result, auto kField>
Result read_field(ibv_cq_ex* queue) {
  return static_cast<Result>(queue_of(queue).current.*kField);
}

ibv_cq_ex* create_queue(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  if ((attributes->wc_flags & ~uint64_t{IBV_WC_STANDARD_FLAGS}) != 0) return refuse(EOPNOTSUPP);
  const Settings& settings = Context::of(context).settings;
  if (attributes->channel != nullptr && !settings.notifications) return refuse(EOPNOTSUPP);
  if (attributes->cqe == 0 || attributes->cqe > settings.max_completions) return refuse(EINVAL);
  auto* queue = new CompletionQueue{};
  queue->context = context;
  queue->channel = attributes->channel;
  queue->cq_context = attributes->cq_context;
  queue->cqe = static_cast<int>(std::bit_ceil(attributes->cqe));
  queue->start_poll = poll_start;
  queue->next_poll = poll_next;
  queue->end_poll = poll_end;
  queue->read_opcode = read_field<ibv_wc_opcode, &Completion::opcode>;
  queue->read_vendor_err = read_field<uint32_t, &Completion::status>;
  queue->read_wc_flags = read_field<unsigned, &Completion::flags>;
  // As in rdma-core, a field that was not asked for has no reader.
  const auto offer = [&](uint64_t flag, auto& slot, auto reader) {
    if ((attributes->wc_flags & flag) != 0) slot = reader;
  };
  offer(IBV_WC_EX_WITH_BYTE_LEN, queue->read_byte_len, read_field<uint32_t, &Completion::bytes>);
  offer(IBV_WC_EX_WITH_IMM, queue->read_imm_data, read_field<__be32, &Completion::immediate>);
  offer(IBV_WC_EX_WITH_QP_NUM, queue->read_qp_num,
        read_field<uint32_t, &Completion::queue_pair_number>);
  offer(IBV_WC_EX_WITH_SRC_QP, queue->read_src_qp,
        read_field<uint32_t, &Completion::from_queue_pair>);
  offer(IBV_WC_EX_WITH_SLID, queue->read_slid,
        read_field<uint32_t, &Completion::from_address_handle>);
  const auto zero = [](ibv_cq_ex*) -> uint8_t { return 0; };
  offer(IBV_WC_EX_WITH_SL, queue->read_sl, zero);
  offer(IBV_WC_EX_WITH_DLID_PATH_BITS, queue->read_dlid_path_bits, zero);
  queue->extension = {
      .read_source_gid = read_unknown_sender, .is_unsolicited = is_unsolicited, .queue = queue};
  if (queue->channel != nullptr) {
    const std::lock_guard lock(Host::get().mutex);
    ++queue->channel->refcnt;
  }
  return queue;
}

}  // namespace

void CompletionQueue::push(const Completion& completion) {
  if (entries.size() == static_cast<size_t>(cqe)) {
    misuse("a completion queue of " + std::to_string(cqe) + " entries overran");
  }
  entries.push_back(completion);
  if (!armed || channel == nullptr) return;
  armed = false;
  static_cast<Channel*>(channel)->events.push_back(this);
  eventfd_write(channel->fd, 1);
}

void install_completion_verbs(Context& context) {
  context.create_cq_ex = create_queue;
  context.context.ops.poll_cq = poll_many;
  context.context.ops.req_notify_cq = arm_queue;
}

extern "C" {

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int /*comp_vector*/) {
  ibv_cq_init_attr_ex attributes{
      .cqe = static_cast<uint32_t>(cqe), .cq_context = cq_context, .channel = channel};
  return ibv_cq_ex_to_cq(create_queue(context, &attributes));
}

ibv_cq_ex* efadv_create_cq(ibv_context* ibvctx, ibv_cq_init_attr_ex* attr_ex,
                           efadv_cq_init_attr* efa_attr, uint32_t /*inlen*/) {
  constexpr uint64_t kWithIsUnsolicited = 1 << 1;  // which older headers lack
  if ((efa_attr->wc_flags & kWithIsUnsolicited) != 0 &&
      !Context::of(ibvctx).settings.can_receive_unsolicited()) {
    return refuse(EOPNOTSUPP);
  }
  return create_queue(ibvctx, attr_ex);
}

efadv_cq* efadv_cq_from_ibv_cq_ex(ibv_cq_ex* ibvcqx) {
  return reinterpret_cast<efadv_cq*>(&queue_of(ibvcqx).extension);
}

int ibv_destroy_cq(ibv_cq* cq) {
  const std::lock_guard lock(Host::get().mutex);
  CompletionQueue* queue = &CompletionQueue::of(cq);
  if (queue->users > 0) return EBUSY;
  if (queue->unacknowledged_events > 0) {
    misuse("ibv_destroy_cq() would wait for ever for ibv_ack_cq_events()");
  }
  if (auto* channel = static_cast<Channel*>(queue->channel)) {
    eventfd_t one = 0;
    for (size_t n = std::erase(channel->events, queue); n > 0; --n) eventfd_read(channel->fd, &one);
    --channel->refcnt;
  }
  delete queue;
  return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const int fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
  return fd >= 0 ? new Channel{{.context = context, .fd = fd}} : nullptr;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const std::lock_guard lock(Host::get().mutex);
  if (channel->refcnt > 0) return EBUSY;
  close(channel->fd);
  delete static_cast<Channel*>(channel);
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  eventfd_t one = 0;
  if (eventfd_read(channel->fd, &one) != 0) return -1;
  const std::lock_guard lock(Host::get().mutex);
  auto& events = static_cast<Channel*>(channel)->events;
  CompletionQueue* queue = events.front();
  events.pop_front();
  ++queue->unacknowledged_events;
  *cq = ibv_cq_ex_to_cq(queue);
  *cq_context = queue->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned int nevents) {
  const std::lock_guard lock(Host::get().mutex);
  CompletionQueue::of(cq).unacknowledged_events -= nevents;
}

}  // extern "C"
}  // namespace stele::fake_efa
