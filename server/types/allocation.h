// What a heap block costs, so that maxmemory counts what the process really holds.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

namespace stele::server {

// jemalloc has four sizes for each doubling, at least 16 bytes apart.
constexpr size_t allocation_bytes(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 16);
  return (bytes + step - 1) & ~(step - 1);
}

}  // namespace stele::server
