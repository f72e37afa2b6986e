#pragma once

#include <cstdint>
#include <string>

namespace stele::net {

struct Address {
  std::string host;  // a name, or an IPv4 or IPv6 address without brackets
  uint16_t port = 0;
  bool tls = false;
  std::string tls_name;  // what its certificate must be for, if that is not `host`

  const std::string& name_to_verify() const { return tls_name.empty() ? host : tls_name; }
  std::string text() const {
    const bool ipv6 = host.find(':') != std::string::npos;
    return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
  }
};

}  // namespace stele::net
