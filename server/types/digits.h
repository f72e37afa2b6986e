// An integer in decimal, without allocation.
#pragma once

#include <charconv>
#include <cstdint>
#include <iterator>
#include <string_view>

namespace stele::server {

class Digits {
 public:
  static constexpr size_t kMaxBytes = 20;

  explicit Digits(int64_t value)
      : size_(std::to_chars(text_, std::end(text_), value).ptr - text_) {}

  std::string_view view() const { return {text_, size_}; }

 private:
  char text_[kMaxBytes];
  size_t size_;
};

}  // namespace stele::server
