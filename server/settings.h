#pragma once

#include <optional>

#include "server/config.h"
#include "settings/table.h"

namespace stele::server {

// The table refers to `config`.
settings::Table settings_of(Config& config);

// Empty after --help, --version or --print-config. Throws std::runtime_error for a bad setting.
std::optional<Config> load_config(int argc, char** argv);

}  // namespace stele::server
