#include "common/base/buckets.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

namespace stele {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

size_t segment_bytes(size_t segment) {
  return sizeof(Bucket) << (std::max<size_t>(segment, 1) - 1);
}

std::align_val_t segment_alignment(size_t segment) {
  return std::align_val_t{segment_bytes(segment) >= kHugePageBytes ? kHugePageBytes
                                                                   : alignof(Bucket)};
}

}  // namespace

void Buckets::push_back() {
  const size_t segment = std::bit_width(size_);
  if (segment == segments_.size()) {
    const size_t bytes = segment_bytes(segment);
    void* memory = ::operator new(bytes, segment_alignment(segment));
    // Look-ups land anywhere, so small pages would add a TLB miss to each.
    if (bytes >= kHugePageBytes) madvise(memory, bytes, MADV_HUGEPAGE);
    segments_.push_back(static_cast<Bucket*>(memory));
  }
  (*this)[size_++] = {};
}

void Buckets::pop_back() {
  free_overflow((*this)[size_ - 1]);
  if (--size_ > 0 && !std::has_single_bit(size_)) return;
  ::operator delete(segments_.back(), segment_alignment(segments_.size() - 1));
  segments_.pop_back();
}

void Buckets::clear() {
  while (size_ > 0) pop_back();
}

void Buckets::add_slot(Bucket& chain, uint64_t slot) {
  Bucket* last = &chain;
  while (last->overflow != nullptr) last = last->overflow;
  if (last->slots.back() != 0) {
    last = last->overflow = new Bucket{};
    ++overflows_;
  }
  *std::find(last->slots.begin(), last->slots.end(), 0) = slot;
}

void Buckets::remove_slot(Bucket& chain, uint64_t& slot) {
  Bucket* before_last = nullptr;
  Bucket* last = &chain;
  while (last->overflow != nullptr) before_last = std::exchange(last, last->overflow);
  uint64_t& final_slot = *(std::find(last->slots.begin(), last->slots.end(), 0) - 1);
  slot = final_slot;
  final_slot = 0;
  if (before_last != nullptr && last->slots[0] == 0) free_overflow(*before_last);
}

void Buckets::free_overflow(Bucket& chain) {
  while (chain.overflow != nullptr) {
    delete std::exchange(chain.overflow, chain.overflow->overflow);
    --overflows_;
  }
}

}  // namespace stele
