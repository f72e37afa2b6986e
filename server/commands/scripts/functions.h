#pragma once

#include <string>
#include <string_view>

#include "server/engine/engine.h"

namespace stele::server {

// Adds a library that a snapshot holds, and returns the error reply or an empty string. It must be
// called within an update, and may let the event loop run as a script does.
std::string load_library(Engine& engine, Client& caller, std::string_view code);

}  // namespace stele::server
