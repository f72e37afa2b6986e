// An IP address and port, in the form that libfabric takes and a ticket can carry.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace stele::rdma::ofi {

class SocketAddress {
 public:
  SocketAddress() = default;
  SocketAddress(const void* address, size_t bytes);

  // With port 0. Throws Error.
  static SocketAddress resolve(const std::string& host);

  // Dual-stack where the host has IPv6.
  static SocketAddress any();

  bool is_ip() const;
  bool is_wildcard() const;
  bool is_link_local() const;
  const void* get() const { return bytes_.data(); }

  SocketAddress with_port_of(const SocketAddress& other) const;

  // Replaces `field` and `field_bytes`, which are the source or the destination of `info`.
  void store(fi_info& info, void*& field, size_t& field_bytes) const;

 private:
  template <typename Struct>
  Struct as() const;
  int family() const;

  alignas(8) std::array<char, 32> bytes_{};
};

}  // namespace stele::rdma::ofi
