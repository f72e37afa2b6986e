// Puts TLS on one loop's streams. Threading and ownership are those of loop.h.
//
// Asio carries the bytes, and OpenSSL is called directly. Asio's own ssl::stream would copy each
// byte twice more, hold 68 KB for each connection, and add half to a small request's instructions.
//
// A TLS stream has no way around itself: it takes no part in relay(), copies what write_pages() is
// given, and is no SocketStream, which the bypass would need.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "common/net/loop.h"
#include "common/net/tls.h"

namespace stele::net {

class TlsStreams {
 public:
  using Accepted = std::function<void(std::unique_ptr<Stream>)>;

  // Without `tls`, every connect() fails.
  TlsStreams(Loop& loop, std::shared_ptr<const Tls> tls) : loop_(loop), tls_(std::move(tls)) {}

  // The stream can be used at once. It takes no byte until `server` has proved its name, and if the
  // handshake fails, the read ends with the cause.
  std::unique_ptr<Stream> connect(std::unique_ptr<Stream> socket, const Address& server);

  // Calls `done` if the handshake succeeds, and else logs why not. When more than `max_handshakes`
  // are under way, the oldest gives way, so that silent sockets cannot keep clients out.
  void accept(std::unique_ptr<Stream> socket, size_t max_handshakes, Accepted done);

 private:
  Loop& loop_;
  std::shared_ptr<const Tls> tls_;
  std::map<uint64_t, std::unique_ptr<Stream>> handshakes_;  // oldest first
  uint64_t next_handshake_ = 0;
};

}  // namespace stele::net
