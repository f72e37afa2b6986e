// What a heap block costs, so that maxmemory counts what the process really holds.
#pragma once

#include <cstddef>

namespace stele::server {

// malloc adds a word to each block and rounds it up to two.
constexpr size_t allocation_bytes(size_t bytes) { return (bytes + 8 + 15) & ~size_t{15}; }

}  // namespace stele::server
