// CLUSTER, ASKING, READONLY and READWRITE. Under cluster-emulation the proxy answers them as a
// Redis Cluster of one node would, whatever servers are behind it, and otherwise as a standalone
// Redis.
#pragma once

#include "common/connection/identity.h"
#include "proxy/config/config.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

// For a runnable request of the group "cluster".
void answer_cluster_command(const Config& config, const connection::Identity& client,
                            const Request& request, resp::Writer reply);

}  // namespace stele::proxy
