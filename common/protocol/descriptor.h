// Where a record lies and how to recognise it. These structs are also the wire format: a Descriptor
// followed by its Extents. A descriptor is only good in the session that asked for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace stele::protocol {

inline constexpr int64_t kNoTtl = std::numeric_limits<int64_t>::max();

struct Extent {
  uint64_t offset;  // in the arena
  uint32_t bytes;
  uint32_t generation;  // of the slab that holds it
};

struct Descriptor {
  Extent head;  // from the stamp to the end of the key, or of the value if there are no extents
  uint64_t stamp;
  uint64_t checksum;  // of the value; the key is compared in full
  int64_t ttl_ms;     // when the server answered
  uint32_t value_bytes;
  uint32_t extent_count;
};

static_assert(sizeof(Extent) == 16 && sizeof(Descriptor) == 48);

struct Grant {
  Descriptor descriptor;
  std::vector<Extent> extents;
};

// Slab `slab` is about to be reused, so its descriptors up to `generation` are void.
struct Retirement {
  uint64_t sequence;  // counts the server's retirements
  uint32_t slab;
  uint32_t generation;
};

}  // namespace stele::protocol
