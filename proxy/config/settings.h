#pragma once

#include <optional>

#include "proxy/config/config.h"

namespace stele::proxy {

// Empty after --help, --version or --print-config. Throws std::runtime_error for a bad setting.
std::optional<Config> load_config(int argc, char** argv);

}  // namespace stele::proxy
