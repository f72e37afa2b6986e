// Memory for the large records that reads bring, and that replies are then sent from.
//
// Sending normally has the kernel allocate pages and copy into them. A large value is instead read
// into pages that are written once and then unmapped, never reused, so the socket can be given the
// pages themselves: the kernel keeps them for as long as anyone has yet to read them. That pays
// only with transparent huge pages, which are cheap to come by. Without them, pooled blocks are
// used.
#pragma once

#include <cstddef>

#include "resp/shared.h"

namespace stele::proxy {

struct ReplySpace {
  resp::Ref<resp::Shared> keeper;
  char* bytes = nullptr;
};

class ReplyMemory {
 public:
  explicit ReplyMemory(bool zero_copy);

  // For one reply. Neighbours share huge pages, and one unread reply holds a whole page, so a
  // client that is `behind` in reading gets a block instead.
  ReplySpace for_reply(size_t bytes, bool behind);
  // For the near cache, which may hold it for long: it shares no page.
  ReplySpace for_keeping(size_t bytes) const;

 private:
  bool zero_copy_;
  ReplySpace shared_;
  size_t shared_bytes_left_ = 0;
};

}  // namespace stele::proxy
