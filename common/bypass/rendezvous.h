// How an application finds the proxy behind a connection and asks it for a link, without a byte on
// that connection.
//
// For each address that it serves, a proxy listens on an abstract Unix socket. Anyone may bind or
// connect to such a name, so each side asks the kernel who owns the other end of the connection,
// and deals only with that user. The application sends a LinkRequest, and the proxy answers with a
// LinkAnswer and, if that grants it, the link's memory file.
//
// Nothing here allocates or takes a lock.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <optional>

#include "common/base/fd.h"

namespace stele::bypass {

struct LinkRequest {
  uint32_t version;
  // Of the connection's two sockets.
  uint32_t application_inode;
  uint32_t proxy_inode;
};

enum class LinkAnswer : uint32_t {
  kGranted,
  kOtherVersion,
  kUnknown,
  kNotYours,
  kTaken,
  kNoMemory
};

struct Rendezvous {
  // For a proxy that listens on `served`, a TCP or Unix address.
  explicit Rendezvous(const sockaddr_storage& served);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length;
};

inline constexpr int kRendezvousType = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC;

// Neither waits. `memory` is negative unless the answer is kGranted.
bool send_answer(int rendezvous, LinkAnswer answer, int memory);
std::optional<LinkAnswer> receive_answer(int rendezvous, Fd& memory);

}  // namespace stele::bypass
