// An EFA device opened through rdma-core, with one SRD queue pair and a protection domain of its
// own. Both sides of `srd` have one for reads, though the server never posts to it, and another for
// writes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "rdma/devices.h"
#include "rdma/efa_wire.h"
#include "rdma/verbs/library.h"
#include "rdma/write_device.h"

namespace stele::rdma::srd {

// Registrations and address handles must be released before their QueuePair.
class QueuePair {
 public:
  enum class Use { kReads, kWrites };

  // The queues get the entries that are `wanted`, or as many as the device allows.
  QueuePair(const Device& device, Use use, QueueSizes wanted);

  // Stops every request in flight, so that their buffers and address handles can be released.
  void stop() { qp_.reset(); }

  verbs::Owned<ibv_mr> register_memory(std::span<char> memory, int access);

  // A device answers only hosts for which it has a handle, so both sides need one. It has only
  // about a thousand, so a host's is shared, and destroyed when its last user lets go.
  std::shared_ptr<ibv_ah> address_handle(const Gid& gid);

  const Address& address() const { return address_; }
  uint32_t depth() const { return static_cast<uint32_t>(sizes_.sends); }
  size_t receive_depth() const { return sizes_.receives; }
  ibv_qp* get() const { return qp_.get(); }
  ibv_qp_ex* send_queue() const { return send_queue_; }
  ibv_cq_ex* completion_queue() const { return cq_.get(); }
  // Non-blocking. Null if the device cannot signal completions.
  ibv_comp_channel* channel() const { return channel_.get(); }
  // Quietens the channel, and has the next completion signal it. False if that will not happen.
  bool request_notification();

 private:
  void create_completion_queue(Use use);
  void create_queue_pair(Use use);
  void make_ready(Use use, bool can_retry);

  verbs::Owned<ibv_context> context_;
  verbs::Owned<ibv_pd> pd_;
  verbs::Owned<ibv_comp_channel> channel_;
  verbs::Owned<ibv_cq_ex> cq_;
  verbs::Owned<ibv_qp> qp_;
  ibv_qp_ex* send_queue_ = nullptr;
  QueueSizes sizes_{};
  Address address_{};
  std::map<Gid, std::weak_ptr<ibv_ah>> handles_;
};

}  // namespace stele::rdma::srd
