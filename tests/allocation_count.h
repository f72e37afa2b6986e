// Replaces `new`, and counts each thread's calls of it. Only one file of a program may include it.
#pragma once

#include <cstdlib>
#include <new>

namespace stele {

inline thread_local size_t allocation_count = 0;

inline void* counted_allocation(void* memory) {
  ++allocation_count;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace stele

// NOLINTBEGIN(*-no-malloc,misc-definitions-in-headers): these stand in for the allocator
[[gnu::noinline]] void* operator new(size_t bytes) {
  return stele::counted_allocation(std::malloc(bytes));
}
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++stele::allocation_count;
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(size_t bytes, std::align_val_t alignment) {
  const auto unit = static_cast<size_t>(alignment);
  return stele::counted_allocation(std::aligned_alloc(unit, (bytes + unit - 1) / unit * unit));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t /*to*/) noexcept { operator delete(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*to*/) noexcept {
  operator delete(memory);
}
// NOLINTEND(*-no-malloc,misc-definitions-in-headers)
