// The settings that say where the data is kept, and where it comes from. Each table refers to its
// argument.
#pragma once

#include "common/settings/table.h"
#include "server/config/config.h"

namespace stele::server {

settings::Table snapshot_settings(SnapshotConfig& config);
settings::Table replication_settings(ReplicationConfig& config);

}  // namespace stele::server
