// The libfabric set-up that all providers share: finding one, opening it, registering memory.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>
#include <span>
#include <vector>

#include "rdma/ofi/library.h"
#include "rdma/wire.h"

namespace stele::rdma::ofi {

// One way to open a provider: a NIC, an address and what the provider asks of its user.
using Offer = std::shared_ptr<fi_info>;

// Unordered reads, or writes with an immediate that may use up a receive.
enum class Use { kReads, kWrites };

// The provider's offers, best first. `fabric` may be null.
std::vector<Offer> find_offers(const char* provider, fi_ep_type type, Use use = Use::kReads,
                               const char* fabric = nullptr);

Owned<fi_info> copy_info(const fi_info& info);

// Everything opened on a Domain must be closed before it.
class Domain {
 public:
  explicit Domain(Offer offer);

  // Another protection domain, whose endpoints can use this one's event queues and listeners.
  Domain sibling() const { return {offer_, fabric_}; }

  fi_info& info() const { return *offer_; }
  fid_fabric* fabric() const { return fabric_.get(); }
  fid_domain* get() const { return domain_.get(); }

  // How many reads one endpoint may have in flight.
  uint32_t queue_depth() const;

  Owned<fid_mr> register_memory(std::span<char> memory, uint64_t access) const;

  // How a reader addresses `memory`, registered as `mr`.
  Region region(std::span<char> memory, fid_mr* mr) const;

  // It has a wait_fd_of() if `waitable` and the provider can give it one. Its entries are of
  // FI_CQ_FORMAT_CONTEXT for reads, and of FI_CQ_FORMAT_DATA for writes.
  Owned<fid_cq> open_completion_queue(bool waitable, Use use = Use::kReads) const;
  Owned<fid_av> open_address_vector() const;
  Owned<fid_eq> open_event_queue() const;

  // Bound to `cq` and to an address vector or event queue, but not yet enabled.
  Owned<fid_ep> open_endpoint(fi_info& info, fid_cq* cq, fid& peers) const;

  // True if the queue is empty, and its descriptor will turn readable when that changes.
  bool prepare_wait(fid& queue) const;

 private:
  Domain(Offer offer, std::shared_ptr<fid_fabric> fabric);

  Offer offer_;
  std::shared_ptr<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
};

// -1 if the queue has none.
int wait_fd_of(fid& queue);

// Lets the provider work, and drops whatever completes. For a server, which posts nothing.
void serve(fid_cq* cq);

}  // namespace stele::rdma::ofi
