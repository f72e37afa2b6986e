// The Loop of real processes. Asio stays behind this header, which keeps builds quick.
#pragma once

#include <memory>

#include "common/base/fd.h"
#include "common/net/loop.h"
#include "common/net/socket_stream.h"

namespace stele::net {

class Tls;

// Every handle that it made must be destroyed before it is.
class AsioLoop : public Loop {
 public:
  using Accepted = std::function<void(std::unique_ptr<Stream>)>;

  // `tls` serves adopt_tls(), and connect() to an address that asks for it.
  static std::unique_ptr<AsioLoop> make(std::shared_ptr<const Tls> tls = nullptr);

  // Until stop(), after which it may be run again.
  virtual void run() = 0;
  virtual void stop() = 0;
  // Takes over a client's socket. Null if the kernel will not watch it.
  virtual std::unique_ptr<SocketStream> adopt(Fd socket) = 0;
  // The same for a client of the TLS port, as TlsStreams::accept() describes.
  virtual void adopt_tls(Fd socket, size_t max_handshakes, Accepted done) = 0;
};

}  // namespace stele::net
