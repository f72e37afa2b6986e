// One string of a listpack or an older container, which may hold it as the integer that it spells.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "server/types/digits.h"

namespace stele::server::rdb {

class Element {
 public:
  explicit Element(std::string_view text) : text_(text) {}
  explicit Element(int64_t integer) : integer_(integer) {}

  // Null if it was held as a string, even of digits.
  std::optional<int64_t> integer() const { return integer_; }
  // Valid as long as both this element and its container.
  std::string_view text() { return integer_ ? digits_.emplace(*integer_).view() : text_; }

 private:
  std::string_view text_;
  std::optional<int64_t> integer_;
  std::optional<Digits> digits_;
};

}  // namespace stele::server::rdb
