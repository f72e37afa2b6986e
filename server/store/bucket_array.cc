#include "server/store/bucket_array.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <new>

#include "common/protocol/messages.h"

namespace stele::server {
namespace {

constexpr std::align_val_t kSegmentAlignment{sizeof(protocol::Bucket)};

}  // namespace

BucketArray::BucketArray(Arena& arena)
    : arena_(arena),
      segment_shift_(std::countr_zero(arena.slab_bytes() / sizeof(protocol::Bucket))) {
  assert(arena.slab_bytes() >= sizeof(protocol::Bucket));
}

BucketArray::~BucketArray() {
  for (protocol::Bucket* segment : segments_) free_segment(segment);
}

void BucketArray::push_back() {
  if (size_ >> segment_shift_ == segments_.size()) {
    void* memory = arena_.allocate_slab(Claim::kPublish);
    if (memory == nullptr) {
      memory = ::operator new(arena_.slab_bytes(), kSegmentAlignment);
      ++heap_segments_;
    }
    segments_.push_back(static_cast<protocol::Bucket*>(memory));
  }
  (*this)[size_++] = {};
}

void BucketArray::pop_back() {
  assert(size_ > 0);
  if (--size_ > (segments_.size() - 1) << segment_shift_) return;
  free_segment(segments_.back());
  segments_.pop_back();
}

void BucketArray::move_in() {
  assert(can_move_in());
  const auto segment =
      std::ranges::find_if(segments_, [this](const void* at) { return !arena_.contains(at); });
  const size_t first = static_cast<size_t>(segment - segments_.begin()) << segment_shift_;
  auto* slab = reinterpret_cast<protocol::Bucket*>(arena_.allocate_slab(Claim::kPublish));
  std::copy_n(*segment, std::min(size_ - first, size_t{1} << segment_shift_), slab);
  free_segment(std::exchange(*segment, slab));
}

std::vector<uint32_t> BucketArray::slabs() const {
  std::vector<uint32_t> slabs;
  slabs.reserve(segments_.size());
  for (const protocol::Bucket* segment : segments_) {
    slabs.push_back(arena_.contains(segment) ? arena_.offset_of(segment) / arena_.slab_bytes()
                                             : protocol::Directory::kOnHeap);
  }
  return slabs;
}

void BucketArray::free_segment(protocol::Bucket* segment) {
  if (arena_.contains(segment)) {
    return arena_.release(reinterpret_cast<const char*>(segment), arena_.slab_bytes());
  }
  ::operator delete(segment, kSegmentAlignment);
  --heap_segments_;
}

}  // namespace stele::server
