// The heap, with a total of what was taken from it. A value made of many containers gives them all
// one of these, and so knows its size in constant time. It must outlive them.
#pragma once

#include <cassert>
#include <cstddef>
#include <memory_resource>
#include <new>

#include "server/types/allocation.h"

namespace stele::server {

class CountedHeap final : public std::pmr::memory_resource {
 public:
  CountedHeap() = default;
  CountedHeap(const CountedHeap&) = delete;
  CountedHeap& operator=(const CountedHeap&) = delete;
  ~CountedHeap() override { assert(bytes_ == 0); }

  size_t bytes() const { return bytes_; }

 private:
  void* do_allocate(size_t bytes, [[maybe_unused]] size_t alignment) override {
    assert(alignment <= alignof(std::max_align_t));
    void* block = ::operator new(bytes);
    bytes_ += allocation_bytes(bytes);
    return block;
  }
  void do_deallocate(void* block, size_t bytes, size_t /*alignment*/) override {
    bytes_ -= allocation_bytes(bytes);
    ::operator delete(block);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  size_t bytes_ = 0;
};

}  // namespace stele::server
