// The library's environment variables, read once when it is loaded.
#pragma once

#include <cstdint>

namespace stele::preload {

struct Options {
  // STELE_RUN_AFTER. A link costs about as much to make as a few round trips through the socket.
  uint32_t link_at_write = 16;
  // STELE_RUN_LOG
  bool log = false;
};

inline constinit Options options;

}  // namespace stele::preload
