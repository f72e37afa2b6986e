// Who holds the other end of a local connection, by the kernel's word. Nothing here waits,
// allocates or takes a lock.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

namespace stele::bypass {

struct SocketOwner {
  uid_t user;
  uint32_t inode;
};

// Zero on failure.
uint32_t inode_of(int socket);

// An IPv4 address comes as one, even from an IPv6 socket. The family is AF_UNSPEC on failure.
sockaddr_storage own_address(int socket);
sockaddr_storage peer_address(int socket);

// For a TCP or Unix socket. Nothing unless the other end is in this network namespace, has been
// accepted, and is still open.
std::optional<SocketOwner> other_end(int socket);

// Whether the process that made the other end of this Unix socket is known to have been `user`.
bool peer_is(int unix_socket, uid_t user);

}  // namespace stele::bypass
