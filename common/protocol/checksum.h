// The 64-bit checksum of a value. It guards against damage, not against an adversary.
//
// Each whole block of 4 KiB is condensed to eight lanes: every 8-byte word is XORed with a constant
// for its place, and that and the product of its halves are added to the word's lane. XXH3 then
// sums each block's lanes and lastly the bytes left over, each time seeded with the sum so far. So
// a value shorter than a block has its plain XXH3.
//
// XXH3 alone cannot copy as it sums. Doing both in one pass hides the sum in the wait for memory.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace stele::protocol {

inline constexpr size_t kChecksumBlockBytes = 4096;

uint64_t checksum(std::string_view bytes);

// Gives the same result for bytes that come in pieces. It never allocates.
class RunningChecksum {
 public:
  void restart() { sum_ = pending_bytes_ = 0; }
  void add(std::string_view bytes) { take(bytes, {}); }
  // What is summed is the copy, even if `bytes` change meanwhile.
  void copy_and_add(std::string_view bytes, char* into) { take(bytes, {into}); }
  // The same for memory that is not in the cache, and need not be afterwards. It is about twice as
  // quick there, if the whole value's copy is aligned to a cache line.
  void store_and_add(std::string_view bytes, char* into);
  uint64_t value() const;

 private:
  struct Copy {
    char* into = nullptr;
    bool past_cache = false;
  };

  void take(std::string_view bytes, Copy copy);

  uint64_t sum_ = 0;
  size_t pending_bytes_ = 0;
  std::array<char, kChecksumBlockBytes> pending_;
};

}  // namespace stele::protocol
