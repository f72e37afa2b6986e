// The objects behind verbs' handles. Each extends the public struct that callers see, and belongs
// to the caller from its create verb to its destroy verb. Host::mutex guards what is not marked.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/fake_efa/dice.h"
#include "tests/fake_efa/failure.h"
#include "tests/fake_efa/link.h"
#include "tests/fake_efa/segment.h"
#include "tests/fake_efa/settings.h"

namespace stele::fake_efa {

inline constexpr uint32_t kMaxScatter = 2;
inline constexpr uint32_t kMaxInlineBytes = 32;
inline constexpr uint32_t kRetryForEver = 7;  // as a value of rnr_retry

struct Device : ibv_device {
  uint32_t index = 0;
};

struct Context : verbs_context {
  static Context& of(ibv_context* context) {
    return *static_cast<Context*>(verbs_get_ctx(context));
  }

  Settings settings;  // as they were when the device was opened
  Gid gid;
};

struct Domain : ibv_pd {
  uint32_t users = 0;
};

struct Region : ibv_mr {
  uint64_t pages = 0;
};

struct AddressHandle : ibv_ah {
  std::shared_ptr<Link> link;  // shared with the requests in flight
};

struct CompletionQueue;
struct QueuePair;

// The descriptor is an eventfd that counts `events`.
struct Channel : ibv_comp_channel {
  std::deque<CompletionQueue*> events;
};

struct Completion {
  QueuePair* queue_pair = nullptr;  // null once it has been destroyed
  uint64_t id = 0;
  Status status = Status::kOk;
  ibv_wc_opcode opcode = IBV_WC_SEND;  // rdma-core's EFA driver calls a read a send too
  uint32_t queue_pair_number = 0;
  uint32_t bytes = 0;
  // The rest is for receives.
  uint32_t flags = 0;
  uint32_t immediate = 0;
  uint32_t from_queue_pair = 0;
  uint16_t from_address_handle = 0;
  Gid from;
  bool unsolicited = false;  // it used up no receive
};

struct CompletionQueue : ibv_cq_ex {
  // The start of efadv_cq as rdma-core 65 has it, whichever headers this is built with.
  struct Extension {
    uint64_t comp_mask;
    int (*read_source_gid)(Extension*, ibv_gid*);
    bool (*is_unsolicited)(Extension*);
    CompletionQueue* queue;
  };

  static CompletionQueue& of(ibv_cq* queue) {
    return *static_cast<CompletionQueue*>(reinterpret_cast<ibv_cq_ex*>(queue));
  }

  // Raises an event if the queue is armed.
  void push(const Completion& completion);

  Extension extension{};
  std::deque<Completion> entries;
  uint32_t users = 0;
  uint32_t unacknowledged_events = 0;
  bool armed = false;
  std::mutex polling;  // held from ibv_start_poll() to ibv_end_poll()
  Completion current;  // guarded by `polling`
};

struct Scatter {
  uint64_t bytes() const { return uint64_t{parts[0].length} + parts[1].length; }

  std::array<ibv_sge, kMaxScatter> parts{};
};

struct Request {
  uint64_t bytes() const { return scatter.bytes() + inline_bytes; }
  bool is_read() const { return opcode == IBV_WR_RDMA_READ; }
  bool is_write() const {
    return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  bool is_send() const { return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM; }

  ibv_wr_opcode opcode = IBV_WR_SEND;
  uint64_t id = 0;
  Scatter scatter;
  std::array<char, kMaxInlineBytes> inline_data{};
  uint32_t inline_bytes = 0;
  uint32_t immediate = 0;
  uint32_t remote_key = 0;
  uint64_t remote_address = 0;
  std::shared_ptr<Link> link;
  Destination to;
};

struct Receive {
  uint64_t id;
  Scatter scatter;
};

struct QueuePair : ibv_qp_ex {
  static QueuePair& of(ibv_qp* queue_pair) {
    return *static_cast<QueuePair*>(reinterpret_cast<ibv_qp_ex*>(queue_pair));
  }

  uint32_t domain() const { return qp_base.pd->handle; }

  Settings settings;
  uint32_t device = 0;
  ibv_qp_cap limits{};
  uint64_t operations = 0;  // the IBV_QP_EX_WITH_* bits asked for
  bool signal_all = false;
  bool low_latency = false;
  bool unsolicited = false;
  uint32_t receiver_retries = kRetryForEver;
  Dice dice{0};
  // A request holds its place in its queue until its completion has been polled.
  uint32_t sends_held = 0;
  uint32_t receives_held = 0;
  std::deque<Receive> receives;  // with those that a peer has taken, until their arrivals are seen

  std::mutex posting;  // held from ibv_wr_start() to ibv_wr_complete(); guards the next two
  std::vector<Request> batch;
  int batch_error = 0;
};

// These fill in the tables of functions behind verbs' inline calls.
void install_completion_verbs(Context& context);
void install_posting_verbs(Context& context);
void install_posting_verbs(QueuePair& queue_pair);

}  // namespace stele::fake_efa
