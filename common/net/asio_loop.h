// The Loop of real processes. Asio stays behind this header, which keeps builds quick.
#pragma once

#include <memory>

#include "common/base/fd.h"
#include "common/net/loop.h"
#include "common/net/socket_stream.h"

namespace stele::net {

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
