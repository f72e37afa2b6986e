#pragma once

#include <optional>

#include "common/settings/table.h"
#include "server/config/config.h"

namespace stele::server {

// The table refers to `config`.
settings::Table settings_of(Config& config);

// Empty after --help, --version or --print-config. Throws std::runtime_error for a bad setting.
std::optional<Config> load_config(int argc, char** argv);

}  // namespace stele::server
