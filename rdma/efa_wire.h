// The addresses and tickets of the fabrics that run on an EFA device. Released programs send and
// expect exactly these bytes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "rdma/wire.h"

namespace stele::rdma {

using Gid = std::array<uint8_t, 16>;

namespace srd {

inline constexpr std::string_view kName = "srd";

struct Address {
  Gid gid;
  uint32_t qp_number;
  uint32_t qkey;  // random, because a restarted process may get the same GID and number
};

struct Ticket {
  Address server;
  Region arena;
};

}  // namespace srd

namespace ofi {

inline constexpr const char* kEfaDirect = "efa-direct";
inline constexpr const char* kEfaClassic = "efa";

// The provider's address format.
struct EfaName {
  Gid gid;
  uint16_t qp_number;
  uint16_t padding;
  uint32_t qkey;  // tells a process from an earlier one that had the same queue pair
  uint64_t reserved;

  bool same_queue_pair(const EfaName& other) const {
    return gid == other.gid && qp_number == other.qp_number;
  }
};

struct EfaAddress {
  EfaName name;
  uint64_t part_id;  // only plain `efa` looks at it
};

struct EfaTicket {
  EfaAddress server;
  Region arena;
};

}  // namespace ofi
}  // namespace stele::rdma
