// The Loop of real processes. Asio stays behind this header, which keeps builds quick.
#pragma once

#include <memory>

#include "common/base/fd.h"
#include "common/net/loop.h"

namespace stele::net {

// For a stream that is built on a socket's, and must choose the moment at which that is read.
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

// Every handle that it made must be destroyed before it is.
class AsioLoop : public Loop {
 public:
  static std::unique_ptr<AsioLoop> make();

  virtual void run() = 0;
  virtual void stop() = 0;
  // Takes over a connected socket. Null if the kernel will not watch it.
  virtual std::unique_ptr<SocketStream> adopt(Fd socket) = 0;
};

}  // namespace stele::net
