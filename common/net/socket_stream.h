// A socket's Stream, for one that is built on it and must choose the moment at which it is read.
// Threading and ownership are those of loop.h.
#pragma once

#include "common/net/loop.h"

namespace stele::net {

class SocketStream : public Stream {
 public:
  class Reader {
   public:
    // It may turn out that there is nothing to read.
    virtual void on_readable() = 0;

   protected:
    ~Reader() = default;
  };

  // It stays the stream's, and does not block.
  virtual int fd() const = 0;
  // In place of a read(), and like it one at a time.
  virtual void await_readable(Reader& reader) = 0;
};

}  // namespace stele::net
