// The fabrics `verbs` and `tcp`: a connection for each admission.
//
// A reader presents its ticket's one-time token when it connects, so nobody else gets a connection.
// Ending the admission closes it, and a broken one is rebuilt by attaching afresh.
#pragma once

#include <rdma/fi_eq.h>

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rdma/ofi/domain.h"
#include "rdma/ofi/socket_address.h"
#include "rdma/options.h"
#include "rdma/system.h"

namespace stele::rdma::ofi {

struct ConnectedNic {
  std::string_view fabric;
  std::string device;  // empty for tcp, whose readers let the kernel choose a source address
  Offer offer;
};

// Each throws Error if there is none.
std::vector<ConnectedNic> find_verbs_nics(const Options& options, Use use);
ConnectedNic find_tcp_nic(Use use);

// A tcp NIC that listens at `ip`, or at every address if that is empty.
ConnectedNic listening_at(ConnectedNic nic, const std::string& ip);

// The way to a listener. If that is at every address of its host, `peer_ip` is taken.
Owned<fi_info> route_to(const ConnectedNic& nic, SocketAddress listener, std::string_view peer_ip);

// It is also the offer of a pair of rings, in which a dialer sets only the region.
struct ConnectionTicket {
  SocketAddress listener;
  Secret token;
  Region region;
};

struct ConnectionEvent {
  uint32_t type = 0;  // FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN, unless `error` is set
  int error = 0;
  fid_t source = nullptr;
  Owned<fi_info> request;  // for FI_CONNREQ
  Secret token{};          // likewise
};

std::optional<ConnectionEvent> next_event(fid_eq* eq);

// Listens on the offer's source address. Requests for connections come to `eq`.
class ConnectionListener {
 public:
  ConnectionListener(const Domain& domain, fid_eq* eq);

  const SocketAddress& address() const { return address_; }
  void reject(const fi_info& request) const;

 private:
  Owned<fid_pep> pep_;
  SocketAddress address_;
};

std::unique_ptr<Exporter> listen_for_readers(const ConnectedNic& nic, std::span<char> arena);

}  // namespace stele::rdma::ofi
