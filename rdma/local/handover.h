// How the file of an arena, or of a pair of rings, leaves the server: over an abstract Unix socket.
//
//   caller ── Ticket::token ──────────▶ server     any other message closes the connection
//   caller ◀─ Ticket::proof, the file ─ server     and the token is spent
//
// Abstract sockets have no permissions: anyone in the network namespace can connect, or take the
// name once the server has died. The token answers the first, and the proof the second.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <string_view>

#include "rdma/system.h"

namespace stele::rdma::local {

inline constexpr std::string_view kName = "local";

struct Ticket {
  uint64_t socket_id;
  Secret token;
  Secret proof;
};

class SocketName {
 public:
  explicit SocketName(uint64_t socket_id);
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_;
};

// Non-blocking.
Fd open_socket(int type);

// Sends `file` along unless it is -1. False, with errno set, if nothing was sent.
bool send_secret(int socket, Secret secret, int file = -1);

enum class Receipt { kNotYet, kReceived, kRefused };

// Any file that came along is dropped if `file` is null.
Receipt receive_secret(int socket, Secret& secret, Fd* file = nullptr);

// The caller's two steps. Each returns false if it must be tried again, and throws Error.
bool present_token(int socket, const Ticket& ticket);
// The file has at least `bytes`, and can never have fewer, so no access to those raises SIGBUS.
bool take_file(int socket, const Ticket& ticket, uint64_t bytes, Fd& file);

// Throws Error.
uint64_t size_of(const Fd& file);

}  // namespace stele::rdma::local
