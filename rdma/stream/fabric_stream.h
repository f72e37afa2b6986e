// A connection between two of Stele's programs, moved to a fabric if both ends can do that, and
// otherwise left on its socket. Like a TLS stream it can be used at once, and takes no byte until
// that is settled. Threading and ownership are those of common/net/loop.h.
#pragma once

#include <memory>

#include "common/net/channel.h"
#include "rdma/stream/hub.h"
#include "rdma/stream/negotiation.h"

namespace stele::rdma::stream {

// `socket` leads to a Stele server, and has carried nothing. If the hub has no ports, that is what
// is returned.
std::unique_ptr<net::Stream> dial(Hub& hub, std::unique_ptr<net::Stream> socket,
                                  const DialOptions& options);

// Answers STELE STREAM, from a client that may use it, once the request has left the channel's
// input. It either gives the channel another stream, or writes why not.
void accept(Hub& hub, net::Channel& channel, int64_t version);

}  // namespace stele::rdma::stream
