#pragma once

namespace stele {

// For a function that does nothing else. g++ takes one that only calls __builtin_prefetch to have
// no effect, and drops the calls to it.
inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace stele
