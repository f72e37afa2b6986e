// Cuts a RESP2 byte stream into items without keeping their payloads. It serves requests and
// replies alike, and is separate from common/resp so that the product is not its own judge.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace stele::bench {

struct Item {
  char type = 0;          // '+', '-', ':', '$' or '*'
  int64_t length = 0;     // of a bulk string or an array; -1 for a null
  char first_byte = 0;    // of a bulk string
  std::string_view line;  // of any other item; valid during the callback
};

class Scanner {
 public:
  // Calls `on_item(const Item&)` for each item that ends within `bytes`.
  template <typename OnItem>
  void feed(std::string_view bytes, OnItem on_item) {
    while (!bytes.empty()) {
      if (skip_bytes_ > 0) {
        if (skip_bytes_ == static_cast<size_t>(bulk_.length) + 2) bulk_.first_byte = bytes[0];
        const size_t count = std::min(skip_bytes_, bytes.size());
        bytes.remove_prefix(count);
        skip_bytes_ -= count;
        if (skip_bytes_ == 0) on_item(bulk_);
        continue;
      }
      const size_t end = bytes.find('\n');
      if (end == std::string_view::npos) {
        partial_.append(bytes);
        if (partial_.size() > kMaxLineBytes) throw std::runtime_error("a RESP line has no end");
        return;
      }
      std::string_view line = bytes.substr(0, end);
      bytes.remove_prefix(end + 1);
      if (!partial_.empty()) line = partial_.append(line);
      const Item item = parse(line);
      if (item.type == '$' && item.length >= 0) {
        bulk_ = {.type = '$', .length = item.length};
        skip_bytes_ = static_cast<size_t>(item.length) + 2;
      } else {
        on_item(item);
      }
      partial_.clear();
    }
  }

 private:
  static constexpr size_t kMaxLineBytes = 4096;

  static Item parse(std::string_view line) {
    if (line.size() < 2 || line.back() != '\r') throw std::runtime_error("a line is not RESP");
    line.remove_suffix(1);
    Item item = {.type = line[0], .line = line};
    if (item.type == '$' || item.type == '*') {
      const char* const end = line.data() + line.size();
      const auto [stop, error] = std::from_chars(line.data() + 1, end, item.length);
      if (error != std::errc() || stop != end) throw std::runtime_error("a bad RESP length");
    }
    return item;
  }

  std::string partial_;  // a line that began in an earlier piece
  Item bulk_;
  size_t skip_bytes_ = 0;  // what is left of `bulk_`, with its CRLF
};

}  // namespace stele::bench
