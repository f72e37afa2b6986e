// What a reader needs to know of a record in the arena.
//
//   0        8                  24        24 + key
//   ┌────────┬──────────────────┬─────────┬─────────┐
//   │ stamp  │ the server's own │ key     │ value   │
//   └────────┴──────────────────┴─────────┴─────────┘
//
// A long value lies elsewhere, as a list of extents. Records and extents start at multiples of 8,
// and none crosses the end of a slab. Integers are little-endian.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace stele::protocol {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kStampBytes = 8;
inline constexpr size_t kRecordHeaderBytes = 24;
// No descriptor holds this stamp.
inline constexpr uint64_t kDeadStamp = 0;
// A longer key is never published.
inline constexpr size_t kMaxKeyBytes = (size_t{1} << 14) - 1;
inline constexpr size_t kMaxValueBytes = size_t{512} << 20;

constexpr size_t padded(size_t bytes) { return (bytes + 7) & ~size_t{7}; }

}  // namespace stele::protocol
