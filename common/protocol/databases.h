#pragma once

#include <cstdint>
#include <optional>

namespace stele::protocol {

inline constexpr int kDatabases = 16;

// Nothing if it is out of range.
constexpr std::optional<int> to_database(std::optional<int64_t> number) {
  if (!number || *number < 0 || *number >= kDatabases) return std::nullopt;
  return static_cast<int>(*number);
}

}  // namespace stele::protocol
