// The allocator behind malloc and new. Linking this library makes it jemalloc, whose own thread
// returns freed pages to the system within about a second, so a program has nothing to call.
// A sanitizer build keeps the sanitizer's allocator. Any thread may use this.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stele {

// For INFO's mem_allocator, spelt as Redis spells it: "jemalloc-5.3.0" or "libc".
std::string_view heap_allocator();

// In bytes. All are zero without jemalloc.
struct HeapUse {
  size_t allocated = 0;  // of the blocks in use
  size_t active = 0;     // of the pages that those lie in
  size_t resident = 0;   // with the allocator's own pages, and the free ones that it still has
};
HeapUse heap_use();

// The allocator's own report, or nothing.
std::string heap_report();

// Returns free pages to the system now. False if that fails.
bool purge_heap();

// The heap and all else.
size_t process_resident_bytes();

}  // namespace stele
