// Tells the sessions of their own proxy's writes, so that no read is wasted on the old descriptor.
// With a server that has no index, if a key has been read since its last write, its next descriptor
// is asked for behind the write, and so comes with that reply.
//
// Finding out costs two cache misses for each key, so a pipeline's keys are looked up together.
#pragma once

#include <vector>

#include "proxy/forward/request.h"
#include "proxy/forward/upstream.h"

namespace stele::proxy {

class DescriptorRefresh {
 public:
  // The request, which replaces the string under its first key, has been queued on `upstream`.
  void note_write(Session& session, Upstream& upstream, int db, const Request& request);
  // Call it before the loop runs again.
  void flush() {
    if (!writes_.empty()) ask();
  }

 private:
  struct Write {
    Session& session;
    Upstream& upstream;
    int db;
    uint64_t hash;
    std::string_view key;
    Ref<Block> owner;
  };

  void ask();

  std::vector<Write> writes_;
};

}  // namespace stele::proxy
