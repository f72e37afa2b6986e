// Addresses in the kernel's form.
#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "common/net/address.h"

namespace stele::net {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  static SocketAddress peer_of(int socket);
  static SocketAddress local_of(int socket);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  int family() const { return storage.ss_family; }
  Address numeric() const;
  // A Unix socket counts as loopback.
  bool is_loopback() const;
};

struct Resolved {
  std::vector<SocketAddress> addresses;
  std::string error;  // if there are none
};

// It may block, unless `numeric_only`.
Resolved resolve(const Address& address, bool numeric_only);

}  // namespace stele::net
