#include "common/base/block.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <new>

namespace stele {
namespace {

constexpr size_t kSmallestBlockBytes = 1024;
constexpr size_t kMaxPooledBytes = size_t{96} << 20;
constexpr size_t kHugeBlockBytes = size_t{2} << 20;

std::align_val_t block_alignment(size_t capacity) {
  return std::align_val_t{capacity >= kHugeBlockBytes ? kHugeBlockBytes : alignof(Block)};
}

void free_block(Block* block) { ::operator delete(block, block_alignment(block->capacity())); }

// Eight sizes for each doubling, so rounding up wastes an eighth at most.
size_t rounded_capacity(size_t bytes) {
  bytes = std::max(bytes, kSmallestBlockBytes);
  const size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) & ~(step - 1);
}

size_t size_class_of(size_t capacity) {
  const size_t doubling = std::bit_width(capacity) - 1;
  return doubling * 8 + (capacity >> (doubling - 3)) % 8;
}

}  // namespace

class Block::Pool {
 public:
  static Pool& of_this_thread() {
    thread_local Pool pool;
    return pool;
  }

  ~Pool() {
    for (FreeList& list : free_lists_) discard(list, list.count);
  }

  Block* take(size_t capacity) {
    FreeList& list = free_lists_[size_class_of(capacity)];
    return list.count == 0 ? nullptr : pop(list);
  }

  void put(Block* block) {
    if (bytes_ + block->capacity_ > kMaxPooledBytes) return free_block(block);
    FreeList& list = free_lists_[size_class_of(block->capacity_)];
    block->next_pooled_ = std::exchange(list.top, block);
    ++list.count;
    bytes_ += block->capacity_;
  }

  void trim() {
    for (FreeList& list : free_lists_) {
      discard(list, list.fewest);
      list.fewest = list.count;
    }
  }

 private:
  struct FreeList {
    Block* top = nullptr;
    uint32_t count = 0;
    uint32_t fewest = 0;  // the lowest count since the last trim
  };

  Block* pop(FreeList& list) {
    Block* block = std::exchange(list.top, list.top->next_pooled_);
    list.fewest = std::min(list.fewest, --list.count);
    bytes_ -= block->capacity_;
    return block;
  }

  void discard(FreeList& list, uint32_t count) {
    for (; count > 0; --count) free_block(pop(list));
  }

  std::array<FreeList, size_t{40} * 8> free_lists_{};
  size_t bytes_ = 0;
};

Ref<Block> Block::make(size_t bytes) {
  if (Ref<Block> pooled = reuse(bytes)) return pooled;
  const size_t capacity = rounded_capacity(bytes);
  void* memory = ::operator new(sizeof(Block) + capacity, block_alignment(capacity));
  // Faulting in small pages would cost several times as much as filling them.
  if (capacity >= kHugeBlockBytes) madvise(memory, capacity, MADV_HUGEPAGE);
  return Ref<Block>(new (memory) Block(capacity));
}

Ref<Block> Block::reuse(size_t bytes) {
  return Ref<Block>(Pool::of_this_thread().take(rounded_capacity(bytes)));
}

void Block::trim_pool() { Pool::of_this_thread().trim(); }

void Block::on_unreferenced() { Pool::of_this_thread().put(this); }

}  // namespace stele
