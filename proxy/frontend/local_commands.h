// The commands that the proxy answers itself, because they are about its own connections.
#pragma once

#include <span>
#include <string_view>

#include "proxy/forward/request.h"

namespace stele::proxy {

struct LocalCommand {
  std::string_view name;
  bool (*answer)(Client&, const Request&);
};

std::span<const LocalCommand> local_commands();

}  // namespace stele::proxy
