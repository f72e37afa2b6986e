#pragma once

#include <cstdint>
#include <string>

namespace stele::net {

struct Address {
  std::string host;  // a name, or an IPv4 or IPv6 address without brackets
  uint16_t port = 0;

  std::string text() const {
    const bool ipv6 = host.find(':') != std::string::npos;
    return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
  }
};

}  // namespace stele::net
