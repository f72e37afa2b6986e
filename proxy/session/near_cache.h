// Copies of hot large values. Serving one still takes a read of its stamp, so it is as fresh as any
// other answer. A copy belongs to its descriptor, and goes when that does.
#pragma once

#include <list>
#include <span>
#include <string>
#include <vector>

#include "common/base/shared.h"
#include "common/protocol/descriptor.h"

namespace stele::proxy {

class NearCache;

// A value that was read and validated.
struct NearCopy {
  std::string key;
  std::span<char> value;
  Ref<Shared> owner;
};

// The part of a descriptor that only a large value has.
class LargeValue final : public Shared {
 public:
  explicit LargeValue(std::vector<protocol::Extent> value_extents)
      : extents(std::move(value_extents)) {}

  // Its owner is null if there is none.
  const NearCopy& copy() const { return copy_; }
  void drop_copy();

  const std::vector<protocol::Extent> extents;  // empty if the value follows the key

 private:
  friend class NearCache;

  void on_unreferenced() override;

  bool read_before_ = false;
  int64_t used_ns_ = 0;
  NearCopy copy_;
  NearCache* cache_ = nullptr;
  std::list<LargeValue*>::iterator place_;
};

// It must outlive every LargeValue.
class NearCache {
 public:
  explicit NearCache(size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  // Call it before each read of the whole value. A value is wanted from its second read on, if
  // there is room for it or room can be made.
  bool wants(LargeValue& large, size_t bytes, int64_t now_ns);
  // Does nothing if the room has been taken since.
  void keep(LargeValue& large, NearCopy copy, int64_t now_ns);
  void note_hit(LargeValue& large, int64_t now_ns);
  void drop(LargeValue& large);
  size_t bytes() const { return used_bytes_; }

 private:
  bool make_room(size_t bytes, int64_t now_ns);

  size_t budget_bytes_;
  size_t used_bytes_ = 0;
  std::list<LargeValue*> by_last_use_;  // the longest unused first
};

}  // namespace stele::proxy
