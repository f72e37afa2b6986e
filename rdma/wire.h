// Addresses and tickets on the wire: the fabric's name, a NUL, and one plain structure.
//
// The name keeps one back end from parsing another's bytes. Structures travel in the host's byte
// order, which is little-endian wherever these fabrics exist.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "rdma/transport.h"

namespace stele::rdma {

static_assert(std::endian::native == std::endian::little);

// Where a registered arena or inbox lies, in the terms of the device that serves it.
struct Region {
  uint64_t base;  // a virtual address, or 0 where the provider addresses by offset
  uint64_t bytes;
  uint64_t key;

  void require_bytes(uint64_t arena_bytes) const {
    if (bytes < arena_bytes) throw Error("the ticket covers less than the server's arena");
  }
  void require_ring(uint64_t ring_bytes) const {
    if (bytes != ring_bytes) throw Error("the offer is for a ring of another size");
  }
};

template <typename Message>
std::string to_wire(std::string_view fabric, const Message& message) {
  static_assert(std::has_unique_object_representations_v<Message>, "padding would leak memory");
  std::string bytes(fabric);
  bytes.push_back('\0');
  bytes.append(reinterpret_cast<const char*>(&message), sizeof message);
  return bytes;
}

// `what` is "address", "ticket" or "offer", for the Error that anything malformed gets.
template <typename Message>
Message from_wire(std::string_view fabric, std::string_view what, std::string_view bytes) {
  if (bytes.size() != fabric.size() + 1 + sizeof(Message) || !bytes.starts_with(fabric) ||
      bytes[fabric.size()] != '\0') {
    throw Error("malformed " + std::string(what) + " for fabric " + std::string(fabric));
  }
  Message message;
  std::memcpy(&message, bytes.data() + fabric.size() + 1, sizeof message);
  return message;
}

}  // namespace stele::rdma
