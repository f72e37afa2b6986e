// What either side of `efa-direct` or `efa` opens: one connectionless endpoint, and an address
// vector with an entry for each endpoint at the other end.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "rdma/devices.h"
#include "rdma/efa_wire.h"
#include "rdma/ofi/domain.h"

namespace stele::rdma::ofi {

struct EfaNic {
  Device device;
  std::string_view fabric;
  Offer offer;
  Use use;

  bool direct() const { return fabric == kEfaDirect; }
};

// Earlier ones make all registered memory remotely writable.
inline constexpr uint32_t kFirstSoundEfaDirect = FI_VERSION(2, 5);

// Those of `devices` for which the provider offers `fabric`.
std::vector<EfaNic> match_efa_nics(const std::vector<Device>& devices, const char* fabric, Use use);

// Holds an address handle. It may outlive its port.
class AvEntry {
 public:
  AvEntry(std::shared_ptr<fid_av> av, const EfaName& name, std::shared_ptr<AvEntry> predecessor);
  AvEntry(const AvEntry&) = delete;
  AvEntry& operator=(const AvEntry&) = delete;
  ~AvEntry();

  const EfaName& name() const { return name_; }
  fi_addr_t index() const { return index_; }

 private:
  std::shared_ptr<fid_av> av_;
  EfaName name_;
  // Entries for one queue pair must go newest first, or libfabric 1.17 crashes.
  std::shared_ptr<AvEntry> predecessor_;
  fi_addr_t index_ = FI_ADDR_NOTAVAIL;
};

class EfaPort {
 public:
  // Throws Error if reads would be emulated.
  EfaPort(const Domain& domain, const EfaNic& nic);
  EfaPort(const EfaPort&) = delete;
  EfaPort& operator=(const EfaPort&) = delete;
  ~EfaPort();

  const EfaAddress& address() const { return address_; }
  fid_ep* ep() const { return ep_.get(); }
  fid_cq* cq() const { return cq_.get(); }

  // libfabric does not count an entry's users, so those of one address share one AvEntry.
  std::shared_ptr<AvEntry> insert(const EfaAddress& other);

  // An error that belongs to no read, such as a lost handshake, aborts the process unless there is
  // an event queue to put it in. The reader's deadline deals with the consequence.
  void discard_events() const;

 private:
  bool reads_are_emulated() const;

  bool direct_;
  std::shared_ptr<fid_av> av_;
  Owned<fid_eq> eq_;
  Owned<fid_cq> cq_;
  Owned<fid_ep> ep_;
  EfaAddress address_{};
  std::vector<std::weak_ptr<AvEntry>> entries_;  // oldest first
};

}  // namespace stele::rdma::ofi
