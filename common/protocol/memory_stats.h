// The reply to MEMORY STATS, which a server writes and a proxy adds up over its servers. Only what
// can be added is kept here; the reply's differences and ratios follow from that.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "common/protocol/databases.h"
#include "common/resp/writer.h"

namespace stele::protocol {

// In bytes, but for `keys`.
struct MemoryStats {
  // Redis 7.0's fields, in its order. Those of what Stele does not have are zero.
  void write(resp::Writer reply) const;
  // Adds what write() wrote, in either version of RESP. What it does not know, it skips.
  void add(std::string_view reply);

  // What maxmemory counts: at its highest, now, and with no keys.
  int64_t peak = 0;
  int64_t used = 0;
  int64_t startup = 0;
  // These are not part of that.
  int64_t clients = 0;
  int64_t scripts = 0;
  int64_t functions = 0;

  int64_t keys = 0;
  int64_t dataset = 0;
  std::array<int64_t, kDatabases> indexes{};  // zero for a database without keys

  // The arena is not on the heap, so it is only in the process's `resident`.
  int64_t heap_allocated = 0;
  int64_t heap_active = 0;
  int64_t heap_resident = 0;
  int64_t resident = 0;
};

}  // namespace stele::protocol
