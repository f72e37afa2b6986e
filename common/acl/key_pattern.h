// One of a selector's key patterns, taken apart beforehand because every read is held against it.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stele::acl {

enum KeyAccess : uint8_t { kMayRead = 1, kMayWrite = 2 };

class KeyPattern {
 public:
  KeyPattern(std::string_view glob, uint8_t rights);

  const std::string& glob() const { return glob_; }
  // As resp::glob_match(). Does not allocate.
  bool matches(std::string_view key) const;
  bool operator==(const KeyPattern& other) const {
    return glob_ == other.glob_ && access == other.access;
  }

  uint8_t access;

 private:
  // What lies between two stars, and so has a fixed length: plain bytes, and sets of them.
  struct Piece {
    struct ByteSet {
      size_t at;
      std::bitset<256> members;
    };

    // There are enough of them at `text`.
    bool fits(const char* text) const;
    // The end of its first match, or npos.
    size_t find_in(std::string_view text) const;

    std::string bytes;  // with any byte where there is a set
    std::vector<ByteSet> sets;
  };

  std::string glob_;
  Piece first_;
  std::vector<Piece> after_stars_;
};

}  // namespace stele::acl
