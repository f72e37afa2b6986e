// An EFA device opened through rdma-core, with one SRD queue pair. Both sides of `srd` have one;
// the server never posts to its own.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "rdma/devices.h"
#include "rdma/efa_wire.h"
#include "rdma/verbs/library.h"

namespace stele::rdma::srd {

// Registrations and address handles must be released before their QueuePair.
class QueuePair {
 public:
  // The send queue gets `depth` entries, or the device's maximum if that is less.
  QueuePair(const Device& device, uint32_t depth);

  // Stops every read in flight, so that their buffers and address handles can be released.
  void stop() { qp_.reset(); }

  verbs::Owned<ibv_mr> register_memory(std::span<char> memory, int access);

  // A device answers only hosts for which it has a handle, so both sides need one. It has only
  // about a thousand, so a host's is shared, and destroyed when its last user lets go.
  std::shared_ptr<ibv_ah> address_handle(const Gid& gid);

  const Address& address() const { return address_; }
  uint32_t depth() const { return depth_; }
  ibv_qp_ex* send_queue() const { return send_queue_; }
  ibv_cq_ex* completion_queue() const { return cq_.get(); }
  // Non-blocking. Null if the device cannot signal completions.
  ibv_comp_channel* channel() const { return channel_.get(); }

 private:
  void create_completion_queue();
  void create_queue_pair();
  void make_ready(bool can_retry);

  verbs::Owned<ibv_context> context_;
  verbs::Owned<ibv_pd> pd_;
  verbs::Owned<ibv_comp_channel> channel_;
  verbs::Owned<ibv_cq_ex> cq_;
  verbs::Owned<ibv_qp> qp_;
  ibv_qp_ex* send_queue_ = nullptr;
  uint32_t depth_ = 0;
  Address address_{};
  std::map<Gid, std::weak_ptr<ibv_ah>> handles_;
};

}  // namespace stele::rdma::srd
