// Verbs that post work. As in rdma-core's EFA driver, one bad request or a full queue rolls back
// everything since ibv_wr_start().
#include <algorithm>
#include <cstring>

#include "tests/fake_efa/host.h"

namespace stele::fake_efa {
namespace {

QueuePair& pair_of(ibv_qp_ex* handle) { return *static_cast<QueuePair*>(handle); }

void fail_batch(QueuePair& queue_pair, int error) {
  if (queue_pair.batch_error == 0) queue_pair.batch_error = error;
}

Request& add_request(QueuePair& queue_pair, ibv_wr_opcode opcode, uint64_t id, unsigned flags) {
  const bool signalled = queue_pair.signal_all || (flags & IBV_SEND_SIGNALED) != 0;
  const bool known_flags = (flags & ~unsigned{IBV_SEND_SIGNALED | IBV_SEND_INLINE}) == 0;
  if (!signalled || !known_flags) fail_batch(queue_pair, EINVAL);
  return queue_pair.batch.emplace_back(Request{.opcode = opcode, .id = id});
}

Request& last_request(QueuePair& queue_pair) {
  if (queue_pair.batch.empty()) misuse("ibv_wr_set_*() came before any operation");
  return queue_pair.batch.back();
}

void batch_start(ibv_qp_ex* handle) { pair_of(handle).posting.lock(); }

void batch_abort(ibv_qp_ex* handle) {
  QueuePair& queue_pair = pair_of(handle);
  queue_pair.batch.clear();
  queue_pair.batch_error = 0;
  queue_pair.posting.unlock();
}

int submit_batch(QueuePair& queue_pair) {
  if (queue_pair.batch_error != 0) return queue_pair.batch_error;
  auto& batch = queue_pair.batch;
  if (std::any_of(batch.begin(), batch.end(), [](const Request& r) { return r.link == nullptr; })) {
    misuse("a request was posted without ibv_wr_set_ud_addr()");
  }
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  if (queue_pair.qp_base.state != IBV_QPS_RTS) return EINVAL;
  if (queue_pair.sends_held + batch.size() > queue_pair.limits.max_send_wr) return ENOMEM;
  host.engine.ring_doorbell(queue_pair, batch);
  return 0;
}

int batch_complete(ibv_qp_ex* handle) {
  const int error = submit_batch(pair_of(handle));
  batch_abort(handle);
  return error;
}

template <ibv_wr_opcode kOpcode>
void add_operation(ibv_qp_ex* handle, uint32_t key, uint64_t address, __be32 immediate) {
  Request& request = add_request(pair_of(handle), kOpcode, handle->wr_id, handle->wr_flags);
  request.remote_key = key;
  request.remote_address = address;
  request.immediate = immediate;
}

template <ibv_wr_opcode kOpcode>
void add_one_sided(ibv_qp_ex* handle, uint32_t key, uint64_t address) {
  add_operation<kOpcode>(handle, key, address, 0);
}

void set_destination(ibv_qp_ex* handle, ibv_ah* address_handle, uint32_t number, uint32_t qkey) {
  if (address_handle == nullptr || address_handle->pd != handle->qp_base.pd) {
    misuse("a request's address handle is not of its queue pair's protection domain");
  }
  Request& request = last_request(pair_of(handle));
  request.link = static_cast<AddressHandle*>(address_handle)->link;
  request.to = {number, qkey};
}

void set_scatter(ibv_qp_ex* handle, size_t count, const ibv_sge* parts) {
  QueuePair& queue_pair = pair_of(handle);
  Request& request = last_request(queue_pair);
  if (count > (request.is_send() ? queue_pair.limits.max_send_sge : 1)) {
    fail_batch(queue_pair, EINVAL);
  } else {
    std::copy_n(parts, count, request.scatter.parts.begin());
  }
}

void set_one_part(ibv_qp_ex* handle, uint32_t key, uint64_t address, uint32_t bytes) {
  const ibv_sge part{address, bytes, key};
  set_scatter(handle, 1, &part);
}

void append_inline(ibv_qp_ex* handle, void* data, size_t bytes) {
  QueuePair& queue_pair = pair_of(handle);
  Request& request = last_request(queue_pair);
  if (!request.is_send() || bytes > queue_pair.limits.max_inline_data - request.inline_bytes) {
    fail_batch(queue_pair, EINVAL);
  } else if (bytes > 0) {
    std::memcpy(request.inline_data.data() + request.inline_bytes, data, bytes);
    request.inline_bytes += static_cast<uint32_t>(bytes);
  }
}

void append_inline_list(ibv_qp_ex* handle, size_t count, const ibv_data_buf* parts) {
  for (const ibv_data_buf& part : std::span(parts, count)) {
    append_inline(handle, part.addr, part.length);
  }
}

// The older interface, which on EFA can only send.
int post_one_send(QueuePair& queue_pair, const ibv_send_wr& work) {
  batch_start(&queue_pair);
  Request& request = add_request(queue_pair, work.opcode, work.wr_id, work.send_flags);
  request.immediate = work.imm_data;
  const std::span parts(work.sg_list, static_cast<size_t>(work.num_sge));
  if (!request.is_send()) {
    fail_batch(queue_pair, EINVAL);
  } else {
    set_destination(&queue_pair, work.wr.ud.ah, work.wr.ud.remote_qpn, work.wr.ud.remote_qkey);
  }
  if ((work.send_flags & IBV_SEND_INLINE) == 0) {
    set_scatter(&queue_pair, parts.size(), parts.data());
  } else {
    for (const ibv_sge& part : parts) {
      append_inline(&queue_pair, reinterpret_cast<void*>(part.addr), part.length);
    }
  }
  return batch_complete(&queue_pair);
}

int post_one_receive(QueuePair& queue_pair, const ibv_recv_wr& work) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  const auto count = static_cast<uint32_t>(work.num_sge);
  const ibv_qp_state state = queue_pair.qp_base.state;
  if (state == IBV_QPS_RESET || state == IBV_QPS_ERR || count > queue_pair.limits.max_recv_sge) {
    return EINVAL;
  }
  if (queue_pair.receives_held == queue_pair.limits.max_recv_wr) return ENOMEM;
  ++queue_pair.receives_held;
  // rdma-core tells the device of each buffer, and so of nothing if there is none.
  if (count == 0) return 0;
  Receive& receive = queue_pair.receives.emplace_back(Receive{.id = work.wr_id});
  std::copy_n(work.sg_list, count, receive.scatter.parts.begin());
  ++host.entry_of(queue_pair).receives;
  host.engine.receives_posted();
  return 0;
}

template <typename Work, int (*kPostOne)(QueuePair&, const Work&)>
int post_list(ibv_qp* handle, Work* work, Work** refused) {
  for (; work != nullptr; work = work->next) {
    if (const int error = kPostOne(QueuePair::of(handle), *work)) {
      *refused = work;
      return error;
    }
  }
  return 0;
}

}  // namespace

void install_posting_verbs(Context& context) {
  context.context.ops.post_send = post_list<ibv_send_wr, post_one_send>;
  context.context.ops.post_recv = post_list<ibv_recv_wr, post_one_receive>;
}

void install_posting_verbs(QueuePair& queue_pair) {
  queue_pair.wr_start = batch_start;
  queue_pair.wr_complete = batch_complete;
  queue_pair.wr_abort = batch_abort;
  queue_pair.wr_set_ud_addr = set_destination;
  queue_pair.wr_set_sge = set_one_part;
  queue_pair.wr_set_sge_list = set_scatter;
  queue_pair.wr_set_inline_data = append_inline;
  queue_pair.wr_set_inline_data_list = append_inline_list;
  // As in rdma-core, an operation that was not asked for has no function.
  const auto offer = [&](uint64_t flag, auto& slot, auto function) {
    if ((queue_pair.operations & flag) != 0) slot = function;
  };
  offer(IBV_QP_EX_WITH_RDMA_READ, queue_pair.wr_rdma_read, add_one_sided<IBV_WR_RDMA_READ>);
  offer(IBV_QP_EX_WITH_RDMA_WRITE, queue_pair.wr_rdma_write, add_one_sided<IBV_WR_RDMA_WRITE>);
  offer(IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, queue_pair.wr_rdma_write_imm,
        add_operation<IBV_WR_RDMA_WRITE_WITH_IMM>);
  offer(IBV_QP_EX_WITH_SEND, queue_pair.wr_send,
        [](ibv_qp_ex* handle) { add_operation<IBV_WR_SEND>(handle, 0, 0, 0); });
  offer(IBV_QP_EX_WITH_SEND_WITH_IMM, queue_pair.wr_send_imm,
        [](ibv_qp_ex* handle, __be32 immediate) {
          add_operation<IBV_WR_SEND_WITH_IMM>(handle, 0, 0, immediate);
        });
}

}  // namespace stele::fake_efa
