#pragma once

#include <string>

#include "common/resp/text.h"

namespace stele::server {

class Engine;

// The reply to INFO with these arguments.
std::string info_text(Engine& engine, resp::Args sections);

}  // namespace stele::server
