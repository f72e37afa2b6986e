// The buckets of a key index: an array that grows and shrinks at its end, a slab's worth of memory
// at a time. A segment that finds no free slab lies on the heap, where no proxy can read it, until
// it is moved in.
#pragma once

#include <vector>

#include "common/protocol/bucket.h"
#include "server/records/arena.h"

namespace stele::server {

class BucketArray {
 public:
  // The arena must outlive it.
  explicit BucketArray(Arena& arena);
  BucketArray(const BucketArray&) = delete;
  BucketArray& operator=(const BucketArray&) = delete;
  ~BucketArray();

  size_t size() const { return size_; }
  protocol::Bucket& operator[](size_t i) const {
    return segments_[i >> segment_shift_][i & ((size_t{1} << segment_shift_) - 1)];
  }

  // The new bucket is open and empty.
  void push_back();
  void pop_back();

  bool can_move_in() const { return heap_segments_ > 0 && arena_.has_room(1, Claim::kPublish); }
  // Moves one segment from the heap to a slab.
  void move_in();
  // As protocol::Directory has them.
  std::vector<uint32_t> slabs() const;

 private:
  void free_segment(protocol::Bucket* segment);

  Arena& arena_;
  unsigned segment_shift_;
  std::vector<protocol::Bucket*> segments_;
  size_t size_ = 0;
  size_t heap_segments_ = 0;
};

}  // namespace stele::server
