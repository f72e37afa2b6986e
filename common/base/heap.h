// The allocator behind malloc and new. Linking this library makes it jemalloc, whose own thread
// returns freed pages to the system within about a second, so a program has nothing to call.
// A sanitizer build keeps the sanitizer's allocator. Any thread may use this.
#pragma once

#include <string_view>

namespace stele {

// For INFO's mem_allocator, spelt as Redis spells it: "jemalloc-5.3.0" or "libc".
std::string_view heap_allocator();

}  // namespace stele
