// Serves `efa-direct` readers from an `srd` exporter, so that the arena is registered only once.
//
// libfabric's efa-direct has no protocol of its own: a read is one request to the device, naming a
// GID, a queue pair, a qkey and a remote key. Only the way in which these are written differs.
#pragma once

#include <memory>

#include "rdma/transport.h"

namespace stele::rdma {

// `srd` must outlive every use of the result.
std::unique_ptr<Exporter> adapt_to_efa_direct(Exporter& srd);

}  // namespace stele::rdma
