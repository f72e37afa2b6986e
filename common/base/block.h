// Buffers for requests and replies. Each thread keeps a bounded pool of the blocks that it has let
// go, so steady traffic neither allocates nor faults in fresh pages.
#pragma once

#include <cstddef>

#include "common/base/shared.h"

namespace stele {

class alignas(64) Block final : public Shared {
 public:
  // At least `bytes` long, with unspecified contents.
  static Ref<Block> make(size_t bytes);
  // As make(), but null unless the pool has such a block already.
  static Ref<Block> reuse(size_t bytes);
  // Frees the pooled blocks that nothing has asked for since the last call.
  static void trim_pool();

  char* data() { return reinterpret_cast<char*>(this + 1); }
  size_t capacity() const { return capacity_; }

 private:
  class Pool;

  explicit Block(size_t capacity) : capacity_(capacity) {}
  void on_unreferenced() override;

  size_t capacity_;
  Block* next_pooled_ = nullptr;
};

}  // namespace stele
