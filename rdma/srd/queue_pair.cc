#include "rdma/srd/queue_pair.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "rdma/diagnosis.h"
#include "rdma/system.h"

namespace stele::rdma::srd {
namespace {

constexpr uint8_t kPort = 1;
constexpr uint8_t kLowLatencyLevel = 8;
constexpr uint8_t kReceiverNotReadyRetries = 3;
// A write waits for a receive as a socket's bytes wait for room. It is also the device's default.
constexpr uint8_t kRetryForEver = 7;
constexpr uint32_t kUnprivilegedQkeyMask = 0x7fff'ffff;

void check_verb(int error, std::string_view action) {
  if (error == 0) return;
  throw Error(fmt::format("cannot {}: {}{}", action, errno_text(error), memlock_advice(error)));
}

template <typename Object>
verbs::Owned<Object> created(Object* object, std::string_view action) {
  if (object == nullptr) check_verb(errno != 0 ? errno : EIO, action);
  return verbs::Owned<Object>(object);
}

// The start of efadv_qp_init_attr, which names the service level only from rdma-core 55 on. Written
// out, it does not depend on the build's headers. An older library refuses any level but 0.
struct SrdAttributes {
  uint64_t comp_mask = 0;
  uint32_t driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD;
  uint16_t flags = 0;
  uint8_t service_level = 0;
  uint8_t reserved = 0;
};
static_assert(sizeof(SrdAttributes) == 16 && sizeof(SrdAttributes) <= sizeof(efadv_qp_init_attr));

}  // namespace

QueuePair::QueuePair(const Device& device, Use use, QueueSizes wanted)
    : context_(verbs::open_device(device.name)),
      pd_(created(verbs::library().alloc_pd(context_.get()), "allocate a protection domain")) {
  efadv_device_attr limits{};
  check_verb(verbs::library().efa_query_device(context_.get(), &limits, sizeof limits),
             "query the device");
  sizes_ = wanted.within({limits.max_sq_wr, limits.max_rq_wr}, device.max_completions);

  ibv_gid gid{};
  if (verbs::library().query_gid(context_.get(), kPort, 0, &gid) != 0) {
    throw_errno("cannot read the device's address");
  }
  std::memcpy(address_.gid.data(), gid.raw, sizeof gid.raw);
  address_.qkey = static_cast<uint32_t>(random_u64()) & kUnprivilegedQkeyMask;

  create_completion_queue(use);
  create_queue_pair(use);
  make_ready(use, (limits.device_caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY) != 0);
}

// Nothing guards the queue against overrun but its size: it holds all that can be in flight.
void QueuePair::create_completion_queue(Use use) {
  channel_.reset(verbs::library().create_comp_channel(context_.get()));
  ibv_cq_init_attr_ex attributes{.cqe = static_cast<uint32_t>(sizes_.sends + sizes_.receives),
                                 .channel = channel_.get()};
  if (use == Use::kWrites) attributes.wc_flags = IBV_WC_EX_WITH_IMM;
  if (channel_ && fcntl(channel_->fd, F_SETFL, O_NONBLOCK) == 0) {
    cq_.reset(ibv_create_cq_ex(context_.get(), &attributes));
    if (cq_) return;
  }
  channel_.reset();
  attributes.channel = nullptr;
  cq_ = created(ibv_create_cq_ex(context_.get(), &attributes), "create a completion queue");
}

void QueuePair::create_queue_pair(Use use) {
  ibv_qp_init_attr_ex general{};
  general.send_cq = general.recv_cq = ibv_cq_ex_to_cq(cq_.get());
  general.cap = {.max_send_wr = depth(),
                 .max_recv_wr = static_cast<uint32_t>(sizes_.receives),
                 .max_send_sge = 1,
                 .max_recv_sge = 1};
  general.qp_type = IBV_QPT_DRIVER;
  general.sq_sig_all = 1;
  general.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  general.pd = pd_.get();
  general.send_ops_flags =
      use == Use::kReads ? IBV_QP_EX_WITH_RDMA_READ : IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;

  const auto create = [&](uint8_t service_level) {
    const SrdAttributes wanted{.service_level = service_level};
    efadv_qp_init_attr efa{};
    std::memcpy(&efa, &wanted, sizeof wanted);
    return verbs::library().efa_create_qp_ex(context_.get(), &general, &efa, sizeof efa);
  };
  qp_.reset(create(kLowLatencyLevel));
  if (!qp_) qp_.reset(create(0));
  if (!qp_) {
    const int error = errno;
    throw Error(fmt::format(
        "cannot create an SRD queue pair: {}; the processes of a host share a few hundred, and a "
        "proxy thread takes one for each fabric and one for writes: use fewer --threads, or name "
        "the fabric{}",
        errno_text(error), memlock_advice(error)));
  }
  send_queue_ = verbs::library().qp_to_qp_ex(qp_.get());
  address_.qp_number = qp_->qp_num;
}

void QueuePair::make_ready(Use use, bool can_retry) {
  ibv_qp_attr attributes{};
  attributes.port_num = kPort;
  attributes.qkey = address_.qkey;
  attributes.rnr_retry = use == Use::kReads ? kReceiverNotReadyRetries : kRetryForEver;
  const auto enter = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    check_verb(verbs::library().modify_qp(qp_.get(), &attributes, IBV_QP_STATE | mask),
               "start the queue pair");
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  enter(IBV_QPS_RTR, 0);
  enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | (can_retry ? IBV_QP_RNR_RETRY : 0));
}

bool QueuePair::request_notification() {
  if (!channel_) return false;
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  while (verbs::library().get_cq_event(channel_.get(), &cq, &context) == 0) {
    verbs::library().ack_cq_events(cq, 1);
  }
  return ibv_req_notify_cq(ibv_cq_ex_to_cq(cq_.get()), 0) == 0;
}

verbs::Owned<ibv_mr> QueuePair::register_memory(std::span<char> memory, int access) {
  verbs::Owned<ibv_mr> mr(verbs::library().reg_mr(pd_.get(), memory.data(), memory.size(), access));
  if (!mr) throw Error(explain_registration(memory.size(), errno));
  return mr;
}

std::shared_ptr<ibv_ah> QueuePair::address_handle(const Gid& gid) {
  std::erase_if(handles_, [](const auto& entry) { return entry.second.expired(); });
  if (const auto held = handles_.find(gid); held != handles_.end()) return held->second.lock();

  ibv_ah_attr attributes{.is_global = 1, .port_num = kPort};
  std::memcpy(attributes.grh.dgid.raw, gid.data(), gid.size());
  verbs::Owned<ibv_ah> fresh(verbs::library().create_ah(pd_.get(), &attributes));
  if (!fresh) {
    throw_errno(
        "cannot create an address handle (the device has none left, or the other host is in "
        "another Availability Zone or VPC)");
  }
  std::shared_ptr<ibv_ah> handle = std::move(fresh);
  handles_.emplace(gid, handle);
  return handle;
}

}  // namespace stele::rdma::srd
