// Why a key was read over RESP instead of one-sided.
#pragma once

#include <array>
#include <cassert>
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
  kNone,
};

inline constexpr std::array<std::string_view, static_cast<size_t>(Fallback::kNone)> kFallbackNames =
    {"no_fabric", "no_descriptor", "lease",      "generation",   "stamp",
     "checksum",  "ttl",           "read_error", "read_timeout", "order"};

struct FallbackCounts {
  void add(Fallback reason, size_t count) {
    assert(reason != Fallback::kNone);
    keys[static_cast<size_t>(reason)] += count;
  }

  std::array<uint64_t, kFallbackNames.size()> keys{};  // in the order of the names
};

}  // namespace stele::proxy
