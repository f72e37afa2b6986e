// The etcd-* settings, which stele-server and stele-cluster share.
#pragma once

#include "common/cluster/etcd_settings.h"
#include "common/settings/table.h"

namespace stele::cluster {

settings::Table etcd_table(EtcdSettings& etcd);

// Judges them as a whole. Throws settings::Error, and net::TlsError for a file that cannot be used.
void check_etcd_settings(const EtcdSettings& etcd);

}  // namespace stele::cluster
