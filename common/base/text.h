// Text for people to read, in logs, errors and INFO.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stele {

// With '?' for each byte that is not printable ASCII, so that a peer's text can end no line.
std::string printable(std::string_view text);
// As INFO has them: "512B", "1.50K".
std::string human_bytes(uint64_t bytes);

}  // namespace stele
