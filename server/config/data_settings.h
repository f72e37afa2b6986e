// The settings that say where the data is kept, and where it comes from. Each table refers to its
// argument.
#pragma once

#include <filesystem>

#include "common/settings/table.h"
#include "server/config/config.h"

namespace stele::server {

std::filesystem::path snapshot_path(const SnapshotConfig& config);

settings::Table snapshot_settings(SnapshotConfig& config);
settings::Table replication_settings(ReplicationConfig& config);

}  // namespace stele::server
