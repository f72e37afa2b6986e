#pragma once

#include <string_view>

namespace stele {

inline constexpr std::string_view kVersion = STELE_VERSION;

// The release whose replies Stele gives. Clients choose their commands by it.
inline constexpr std::string_view kRedisVersion = "7.0.15";

}  // namespace stele
