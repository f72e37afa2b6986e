// One thread's counts of its links. INFO adds them up over the threads.
#pragma once

#include <cstdint>

namespace stele::proxy {

struct BypassStats {
  BypassStats operator+(const BypassStats& other) const {
    return {links + other.links, input_bytes + other.input_bytes, output_bytes + other.output_bytes,
            refused + other.refused};
  }

  uint64_t links = 0;  // that exist now
  // Carried by the rings. A reply counts once the application has claimed it.
  uint64_t input_bytes = 0;
  uint64_t output_bytes = 0;
  uint64_t refused = 0;
};

}  // namespace stele::proxy
