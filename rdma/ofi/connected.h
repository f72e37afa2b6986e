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

#include "rdma/ofi/domain.h"
#include "rdma/ofi/socket_address.h"
#include "rdma/system.h"

namespace stele::rdma::ofi {

struct ConnectedNic {
  std::string_view fabric;
  std::string device;  // empty for tcp, whose readers let the kernel choose a source address
  Offer offer;
};

struct ConnectionTicket {
  SocketAddress listener;
  Secret token;
  Region arena;
};

struct ConnectionEvent {
  uint32_t type = 0;  // FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN, unless `error` is set
  int error = 0;
  fid_t source = nullptr;
  Owned<fi_info> request;  // for FI_CONNREQ
  Secret token{};          // likewise
};

std::optional<ConnectionEvent> next_event(fid_eq* eq);

// Listens on the offer's source address.
std::unique_ptr<Exporter> listen_for_readers(const ConnectedNic& nic, std::span<char> arena);

}  // namespace stele::rdma::ofi
