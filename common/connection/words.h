// Rules for text that a client chose and that is shown back to it or to others.
#pragma once

#include <string_view>

namespace stele::connection {

constexpr bool is_visible(char c) { return c >= '!' && c <= '~'; }

// As much of an argument as Redis quotes in an error.
constexpr std::string_view quotable(std::string_view word) {
  return word.substr(0, word.find('\0'));
}

}  // namespace stele::connection
