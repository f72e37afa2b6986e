// Verbs that create SRD queue pairs and take them through their states.
#include <infiniband/efadv.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "tests/fake_efa/host.h"

namespace stele::fake_efa {
namespace {

// The start of efadv_qp_init_attr as rdma-core 55 has it, whichever headers this is built with.
struct DriverAttributes {
  uint64_t comp_mask;
  uint32_t type;
  uint16_t flags;
  uint8_t service_level;
  uint8_t reserved;
};

constexpr uint16_t kUnsolicitedReceiveFlag = 1 << 0;
constexpr uint8_t kLowLatencyLevel = 8;

// Returns an errno. The caller's struct may be shorter than ours, or longer if the rest is clear.
int read_driver_attributes(const Settings& settings, std::span<const char> given,
                           DriverAttributes& into) {
  if (given.size() < offsetof(DriverAttributes, flags)) return EINVAL;
  const size_t known = std::min(given.size(), sizeof into);
  std::memcpy(&into, given.data(), known);
  const bool rest_clear =
      std::ranges::all_of(given.subspan(known), [](char byte) { return byte == 0; });
  if (into.comp_mask != 0 || into.reserved != 0 || !rest_clear) return EINVAL;

  // To rdma-core 44 these are reserved bytes too.
  if (settings.old_rdma_core && (into.flags != 0 || into.service_level != 0)) return EINVAL;

  const bool unsolicited = settings.can_receive_unsolicited();
  if (into.type != EFADV_QP_DRIVER_TYPE_SRD ||
      (into.flags & ~(unsolicited ? kUnsolicitedReceiveFlag : 0)) != 0) {
    return EOPNOTSUPP;
  }
  const bool level_exists =
      into.service_level == 0 || (into.service_level == kLowLatencyLevel && settings.low_latency);
  return level_exists ? 0 : EINVAL;
}

void count_queue_pair(Stats& stats, const QueuePair& queue_pair, int64_t change) {
  stats.add(Stats::kQueuePairs, change);
  if (queue_pair.low_latency) stats.add(Stats::kLowLatencyQueuePairs, change);
}

uint64_t supported_operations(const Settings& settings) {
  uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  if (settings.capabilities != Capabilities::kNoRead) operations |= IBV_QP_EX_WITH_RDMA_READ;
  if (settings.can_write()) {
    operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  }
  return operations;
}

uint64_t requested_operations(const ibv_qp_init_attr_ex& attributes) {
  const bool given = (attributes.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0;
  return given ? attributes.send_ops_flags : 0;
}

int check_creation(const Settings& settings, const ibv_qp_init_attr_ex& attributes) {
  constexpr uint32_t kKnownFields = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if ((attributes.comp_mask & ~kKnownFields) != 0 ||
      (requested_operations(attributes) & ~supported_operations(settings)) != 0) {
    return EOPNOTSUPP;
  }
  const ibv_qp_cap& cap = attributes.cap;
  const bool complete = (attributes.comp_mask & IBV_QP_INIT_ATTR_PD) != 0 &&
                        attributes.send_cq != nullptr && attributes.recv_cq != nullptr;
  const uint64_t buffers = uint64_t{cap.max_recv_wr} * std::max(cap.max_recv_sge, 1U);
  const bool fits = cap.max_send_wr <= settings.queue_depth && buffers <= settings.max_receives &&
                    cap.max_send_sge <= kMaxScatter && cap.max_recv_sge <= kMaxScatter &&
                    cap.max_inline_data <= kMaxInlineBytes;
  return attributes.qp_type == IBV_QPT_DRIVER && complete && fits ? 0 : EINVAL;
}

// True if `mask` has all that the change of state requires, and nothing that it does not allow.
bool valid_change(ibv_qp_state from, ibv_qp_state to, int mask) {
  const auto takes = [&](int required, int optional) {
    return (mask & required) == required &&
           (mask & ~(required | optional | IBV_QP_STATE | IBV_QP_CUR_STATE)) == 0;
  };
  constexpr int kIdentity = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
  if (to == IBV_QPS_ERR) return takes(0, 0);
  if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) return takes(kIdentity, 0);
  if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) return takes(0, kIdentity);
  if (from == IBV_QPS_INIT && to == IBV_QPS_RTR) return takes(0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
  if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) {
    return takes(IBV_QP_SQ_PSN, IBV_QP_QKEY | IBV_QP_RNR_RETRY);
  }
  return from == IBV_QPS_RTS && to == IBV_QPS_RTS && takes(0, IBV_QP_QKEY);
}

}  // namespace

extern "C" {

ibv_qp* efadv_create_qp_ex(ibv_context* ibvctx, ibv_qp_init_attr_ex* attr_ex,
                           efadv_qp_init_attr* efa_attr, uint32_t inlen) {
  const Context& context = Context::of(ibvctx);
  DriverAttributes driver{};
  const std::span given(reinterpret_cast<const char*>(efa_attr), inlen);
  if (const int error = read_driver_attributes(context.settings, given, driver))
    return refuse(error);
  if (const int error = check_creation(context.settings, *attr_ex)) return refuse(error);

  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  // The lowest free number, so that numbers recur and only the qkey tells their holders apart.
  auto& table = host.queue_pairs.at(context.gid.device);
  auto* slot = std::find(table.begin(), table.end(), nullptr);
  if (slot == table.end() || !host.budget.take(context.gid.device, Resource::kQueuePairs, 1,
                                               context.settings.max_queue_pairs)) {
    return refuse(ENOMEM);
  }

  auto* queue_pair = new QueuePair{};
  *slot = queue_pair;
  ibv_qp& base = queue_pair->qp_base;
  base.context = ibvctx;
  base.qp_context = attr_ex->qp_context;
  base.pd = attr_ex->pd;
  base.send_cq = attr_ex->send_cq;
  base.recv_cq = attr_ex->recv_cq;
  base.qp_num = static_cast<uint32_t>(slot - table.begin());
  base.state = IBV_QPS_RESET;
  base.qp_type = IBV_QPT_DRIVER;
  queue_pair->settings = context.settings;
  queue_pair->device = context.gid.device;
  queue_pair->limits = attr_ex->cap;
  queue_pair->operations = requested_operations(*attr_ex);
  queue_pair->signal_all = attr_ex->sq_sig_all != 0;
  queue_pair->low_latency = driver.service_level == kLowLatencyLevel;
  queue_pair->unsolicited = (driver.flags & kUnsolicitedReceiveFlag) != 0;
  const uint64_t place = queue_pair->device * kMaxQueuePairs + base.qp_num;
  queue_pair->dice = Dice(context.settings.seed.value_or(0) ^ place << 48);
  install_posting_verbs(*queue_pair);
  host.entry_of(*queue_pair).blackhole = context.settings.blackhole;
  host.entry_of(*queue_pair).unsolicited = queue_pair->unsolicited;
  ++static_cast<Domain*>(base.pd)->users;
  ++CompletionQueue::of(base.send_cq).users;
  ++CompletionQueue::of(base.recv_cq).users;
  count_queue_pair(host.stats, *queue_pair, 1);
  host.engine.start();
  return &base;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  QueuePair& queue_pair = QueuePair::of(qp);
  return queue_pair.operations != 0 ? &queue_pair : nullptr;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  const auto given = [&](int field) { return (attr_mask & field) != 0; };
  const ibv_qp_state state = given(IBV_QP_STATE) ? attr->qp_state : qp->state;
  if (!valid_change(qp->state, state, attr_mask) || (given(IBV_QP_PORT) && attr->port_num != 1) ||
      (given(IBV_QP_PKEY_INDEX) && attr->pkey_index != 0) ||
      (given(IBV_QP_RNR_RETRY) && attr->rnr_retry > kRetryForEver)) {
    return EINVAL;
  }
  // Linux keeps the qkeys with the top bit set for privileged users.
  if (given(IBV_QP_QKEY) && attr->qkey >> 31 != 0) return EPERM;

  if (given(IBV_QP_RNR_RETRY)) QueuePair::of(qp).receiver_retries = attr->rnr_retry;
  QueuePairEntry& entry = host.entry_of(QueuePair::of(qp));
  if (given(IBV_QP_QKEY)) entry.qkey = attr->qkey;
  entry.domain = state == IBV_QPS_RTR || state == IBV_QPS_RTS ? qp->pd->handle : 0;
  qp->state = state;
  return 0;
}

int ibv_query_qp_data_in_order(ibv_qp* /*qp*/, ibv_wr_opcode /*op*/, uint32_t /*flags*/) {
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  Host& host = Host::get();
  const std::lock_guard lock(host.mutex);
  const std::unique_ptr<QueuePair> queue_pair(&QueuePair::of(qp));
  host.entry_of(*queue_pair).clear();
  host.queue_pairs.at(queue_pair->device).at(qp->qp_num) = nullptr;
  host.engine.forget(*queue_pair);
  host.budget.give_back(queue_pair->device, Resource::kQueuePairs, 1);
  count_queue_pair(host.stats, *queue_pair, -1);
  for (ibv_cq* handle : {qp->send_cq, qp->recv_cq}) {
    CompletionQueue& queue = CompletionQueue::of(handle);
    for (Completion& done : queue.entries) {
      if (done.queue_pair == queue_pair.get()) done.queue_pair = nullptr;
    }
    --queue.users;
  }
  --static_cast<Domain*>(qp->pd)->users;
  return 0;
}

}  // extern "C"
}  // namespace stele::fake_efa
