// Wins slabs back by copying the live records out of the emptiest ones, a little at a time.
//
// A move is a copy, and voids the proxies' descriptors for that key, so it compacts only when slabs
// are running out or most of the memory in use is dead.
#pragma once

#include "server/store/store.h"

namespace stele::server {

class Compactor {
 public:
  explicit Compactor(Store& store) : store_(store), arena_(store.records().arena()) {}

  // Cheap enough to ask after every batch of commands.
  bool has_work();
  // Goes through about `budget_bytes` of one slab. Only after has_work(), and in an
  // update of its own, since it moves entries that a command may be holding.
  void step(size_t budget_bytes);

  uint64_t moved_bytes() const { return moved_bytes_; }

 private:
  Store& store_;
  Arena& arena_;
  Ref<Slab> victim_;
  size_t cursor_ = 0;
  // After a search that found nothing, the next waits until this many bytes have been released.
  uint64_t search_at_released_bytes_ = 0;
  uint64_t moved_bytes_ = 0;
};

}  // namespace stele::server
