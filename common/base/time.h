// Times and durations are counts of nanoseconds, unless a name says otherwise.
#pragma once

#include <cstdint>

namespace stele {

inline constexpr int64_t kMicrosecond = 1'000;
inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1'000'000'000;

}  // namespace stele
