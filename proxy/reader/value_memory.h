// Memory for the large records that reads bring, and that replies are then sent from.
//
// Sending normally has the kernel allocate pages and copy into them. The near cache's values are
// instead read into pages that are written once and then unmapped, never reused, so the socket can
// be given the pages themselves: the kernel keeps them for as long as anyone has yet to read them.
// For a value that is sent once, clearing fresh pages costs more than that copy.
#pragma once

#include <cstddef>

#include "common/base/shared.h"

namespace stele::proxy {

// A large value has this much spare room on either side, so that it can be framed where it lies.
inline constexpr size_t kValueMarginBefore = 24;
inline constexpr size_t kValueMarginAfter = 2;

struct ValueBuffer {
  Ref<Shared> owner;  // null if there is no buffer
  char* bytes = nullptr;
};

class ValueMemory {
 public:
  explicit ValueMemory(bool zero_copy) : zero_copy_(zero_copy) {}

  static ValueBuffer for_one_use(size_t bytes);
  // For the near cache, which sends it many times and counts every byte.
  ValueBuffer for_near_cache(size_t bytes) const;

 private:
  bool zero_copy_;
};

}  // namespace stele::proxy
