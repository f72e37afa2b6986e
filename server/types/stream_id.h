// The id of a stream's entry: a time in milliseconds, and a sequence number within it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>

namespace stele::server {

struct StreamId {
  uint64_t ms = 0;
  uint64_t sequence = 0;

  static constexpr StreamId max() { return {UINT64_MAX, UINT64_MAX}; }

  constexpr std::optional<StreamId> next() const {
    if (*this == max()) return std::nullopt;
    return sequence < UINT64_MAX ? StreamId{ms, sequence + 1} : StreamId{ms + 1, 0};
  }
  constexpr std::optional<StreamId> previous() const {
    if (*this == StreamId{}) return std::nullopt;
    return sequence > 0 ? StreamId{ms, sequence - 1} : StreamId{ms - 1, UINT64_MAX};
  }

  constexpr bool operator==(const StreamId&) const = default;
  constexpr std::strong_ordering operator<=>(const StreamId&) const = default;
};

}  // namespace stele::server
