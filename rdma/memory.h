// The memory that reads come from and land in. It is on huge pages if enough of them are free,
// because a NIC can register only so many pages.
#pragma once

#include <cstddef>

#include "rdma/system.h"

namespace stele::rdma {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Zeroed and page-aligned, and perhaps longer than was asked for. Ordinary pages are allocated as
// they are first touched.
struct Memory {
  Mapping mapping;
  Fd file;  // only for sealed memory
  bool huge_pages = false;
};

Memory map_private(size_t bytes);

// Only the returned mapping can write this memory. Whoever is given `file` can map it for reading,
// but can never change it, resize it or lift the seals.
Memory map_sealed(size_t bytes);

}  // namespace stele::rdma
