#include "rdma/ofi/socket_address.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "rdma/system.h"
#include "rdma/transport.h"

namespace stele::rdma::ofi {

SocketAddress::SocketAddress(const void* address, size_t bytes) {
  if (address != nullptr) std::memcpy(bytes_.data(), address, std::min(bytes, bytes_.size()));
}

SocketAddress SocketAddress::resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    throw Error(fmt::format("cannot resolve '{}': {}", host, gai_strerror(error)));
  }
  const SocketAddress address(found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

SocketAddress SocketAddress::any() {
  return resolve(Fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)) ? "::" : "0.0.0.0");
}

template <typename Struct>
Struct SocketAddress::as() const {
  Struct address;
  std::memcpy(&address, bytes_.data(), sizeof address);
  return address;
}

int SocketAddress::family() const { return as<sockaddr>().sa_family; }

bool SocketAddress::is_ip() const { return family() == AF_INET || family() == AF_INET6; }

bool SocketAddress::is_wildcard() const {
  if (family() == AF_INET) return as<sockaddr_in>().sin_addr.s_addr == INADDR_ANY;
  const in6_addr address = as<sockaddr_in6>().sin6_addr;
  return IN6_IS_ADDR_UNSPECIFIED(&address);
}

bool SocketAddress::is_link_local() const {
  const in6_addr address = as<sockaddr_in6>().sin6_addr;
  return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address);
}

SocketAddress SocketAddress::with_port_of(const SocketAddress& other) const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  auto address = as<sockaddr_in6>();
  address.sin6_port = other.as<sockaddr_in6>().sin6_port;
  return {&address, sizeof address};
}

void SocketAddress::store(fi_info& info, void*& field, size_t& field_bytes) const {
  std::free(field);  // libfabric releases the field with free() too
  field = std::malloc(bytes_.size());
  if (field == nullptr) throw std::bad_alloc();
  std::memcpy(field, bytes_.data(), bytes_.size());
  field_bytes = family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  info.addr_format = family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

}  // namespace stele::rdma::ofi
