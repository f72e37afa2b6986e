// The settings with which a server joins a cluster.
#pragma once

#include "common/settings/table.h"
#include "server/config/config.h"

namespace stele::server {

// Until the server is `running`, `etcd` may yet be set, so what needs it is judged only below.
settings::Table cluster_settings(ClusterConfig& config, bool running);

// Judges them beside the other settings, and fills in what follows from them: the host's id and
// the address. Throws settings::Error, and net::TlsError.
void complete_cluster_settings(Config& config);

}  // namespace stele::server
