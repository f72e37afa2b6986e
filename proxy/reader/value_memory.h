// Memory for the large records that reads bring, and that replies are then sent from.
//
// Sending normally has the kernel allocate pages and copy into them. A large value is instead read
// into pages that are written once and then unmapped, never reused, so the socket can be given the
// pages themselves: the kernel keeps them for as long as anyone has yet to read them. That pays
// only with transparent huge pages, which are cheap to come by. Without them, pooled blocks are
// used.
#pragma once

#include <cstddef>

#include "common/base/shared.h"

namespace stele::proxy {

struct ReplySpace {
  Ref<Shared> keeper;
  char* bytes = nullptr;
};

class ReplyMemory {
 public:
  explicit ReplyMemory(bool zero_copy);

  ReplySpace for_reply(size_t bytes) const;
  // For the near cache, which sends it many times and counts every byte.
  ReplySpace for_keeping(size_t bytes) const;

 private:
  bool zero_copy_;
};

}  // namespace stele::proxy
