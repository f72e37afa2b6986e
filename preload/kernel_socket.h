// What the kernel says of a socket's bytes, whoever sent or read them. It is the `Socket` of
// bypass::ApplicationEnd. When in doubt it says no.
#pragma once

#include <cstdint>

namespace stele::preload {

struct KernelSocket {
  bool caught_up(uint64_t received) const;
  bool drained(uint64_t sent) const;
  bool has_input() const;

  int fd;
  bool is_unix;
};

}  // namespace stele::preload
