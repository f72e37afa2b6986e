// The arithmetic of linear hashing, in which a table grows and shrinks one bucket at a time: adding
// bucket n splits bucket n - level, where the level is the highest power of two not above n.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace stele::linear_hashing {

// There is at least one bucket.
constexpr size_t position_of(uint64_t hash, size_t buckets) {
  const size_t level = std::bit_floor(buckets);
  const size_t position = hash & (2 * level - 1);
  return position < buckets ? position : position - level;
}

// The bucket that `position`, which is not zero, is split from and merged into.
constexpr size_t parent_of(size_t position) { return position - std::bit_floor(position); }

// How many of a hash's low bits the keys of that bucket share.
constexpr unsigned depth_of(size_t position, size_t buckets) {
  const size_t level = std::bit_floor(buckets);
  const bool was_split = position >= level || position + level < buckets;
  return std::countr_zero(level) + (was_split ? 1 : 0);
}

// The fewest buckets that a table has if that one is so deep.
constexpr size_t fewest_buckets(size_t position, unsigned depth) {
  if (depth == 0) return 1;
  const size_t level = size_t{1} << (depth - 1);
  return level + position % level + 1;
}

// Going from zero back to zero comes to every key that was present throughout, however the table is
// resized on the way: the cursor counts with its bits reversed, and in that order a bucket's two
// halves are neighbours.
constexpr uint64_t cursor_after(size_t position, size_t buckets) {
  uint64_t cursor = position;
  for (uint64_t bit = (uint64_t{1} << depth_of(position, buckets)) / 2; bit != 0; bit /= 2) {
    cursor ^= bit;
    if ((cursor & bit) != 0) break;
  }
  return cursor;
}

// Whether a scan from zero has been through that hash's place by the time that it is at `cursor`.
constexpr bool has_passed(uint64_t cursor, uint64_t hash) {
  const uint64_t differing = cursor ^ hash;
  return (cursor & differing & (0 - differing)) != 0;
}

}  // namespace stele::linear_hashing
