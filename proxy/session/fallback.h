// Why a key was read over RESP instead of one-sided.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stele::proxy {

enum class Fallback : uint8_t {
  kNoFabric,
  kNoDescriptor,
  kLease,
  kGeneration,
  kStamp,
  kChecksum,
  kTtl,
  kReadError,
  kReadTimeout,
  kOrder,
  kIndex,
  kHeap,
  kCommand,
  kNone,
};

inline constexpr std::array<std::string_view, static_cast<size_t>(Fallback::kNone)> kFallbackNames =
    {"no_fabric",  "no_descriptor", "lease", "generation", "stamp", "checksum", "ttl",
     "read_error", "read_timeout",  "order", "index",      "heap",  "command"};

}  // namespace stele::proxy
