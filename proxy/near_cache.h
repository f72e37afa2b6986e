// Copies of hot large values. Serving one still takes a read of its stamp, so it is as fresh as any
// other answer. A copy belongs to its descriptor, and goes when that does.
#pragma once

#include <list>
#include <vector>

#include "lease/descriptor.h"
#include "resp/block.h"

namespace stele::proxy {

class NearCache;

// The part of a descriptor that only a large value has.
class Large final : public resp::Shared {
 public:
  explicit Large(std::vector<lease::Extent> value_extents) : extents(std::move(value_extents)) {}

  // The whole record as it was read and validated, or null.
  const resp::Ref<resp::Block>& copy() const { return copy_; }

  const std::vector<lease::Extent> extents;  // empty if the value follows the key

 private:
  friend class NearCache;

  void on_unreferenced() override;

  bool read_before_ = false;
  int64_t used_ns_ = 0;
  resp::Ref<resp::Block> copy_;
  NearCache* cache_ = nullptr;
  std::list<Large*>::iterator place_;
};

// It must outlive every Large.
class NearCache {
 public:
  explicit NearCache(size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  // Notes an accepted read that gave `record`, and keeps that from the value's second read on.
  void note_read(Large& large, const resp::Ref<resp::Block>& record, int64_t now_ns);
  void drop(Large& large);
  size_t bytes() const { return used_bytes_; }

 private:
  size_t budget_bytes_;
  size_t used_bytes_ = 0;
  std::list<Large*> by_last_use_;  // the longest unused first
};

}  // namespace stele::proxy
