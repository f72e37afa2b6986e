#include "common/net/socket_address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/un.h>

#include <cstring>
#include <memory>

namespace stele::net {

SocketAddress SocketAddress::peer_of(int socket) {
  SocketAddress address;
  getpeername(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.length);
  return address;
}

SocketAddress SocketAddress::local_of(int socket) {
  SocketAddress address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage), &address.length);
  return address;
}

Address SocketAddress::numeric() const {
  if (family() == AF_UNIX) return {reinterpret_cast<const sockaddr_un*>(&storage)->sun_path, 0};
  char host[NI_MAXHOST] = "?";
  getnameinfo(get(), length, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  // The port lies at the same place in both families.
  return {host, ntohs(reinterpret_cast<const sockaddr_in*>(&storage)->sin_port)};
}

bool SocketAddress::is_loopback() const {
  if (family() == AF_INET) {
    const in_addr ip = reinterpret_cast<const sockaddr_in*>(&storage)->sin_addr;
    return ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  if (family() == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&storage)->sin6_addr);
  }
  return family() == AF_UNIX;
}

Resolved resolve(const Address& address, bool numeric_only) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV | (numeric_only ? AI_NUMERICHOST : 0);
  addrinfo* first = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (status != 0) return {{}, gai_strerror(status)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  Resolved resolved;
  for (const addrinfo* info = first; info != nullptr; info = info->ai_next) {
    SocketAddress& found = resolved.addresses.emplace_back();
    std::memcpy(&found.storage, info->ai_addr, info->ai_addrlen);
    found.length = info->ai_addrlen;
  }
  return resolved;
}

}  // namespace stele::net
