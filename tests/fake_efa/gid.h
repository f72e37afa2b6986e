// A fake device's address.
#pragma once

#include <array>
#include <cstdint>

namespace stele::fake_efa {

// A GID says where its process's segment is, so peers meet without any shared file or name.
struct Gid {
  std::array<uint8_t, 3> prefix = {0xfe, 0x80, 0xfa};
  uint8_t device = 0;
  int32_t pid = 0;
  uint32_t segment_fd : 24 = 0;
  uint32_t zone : 8 = 0;
  uint32_t nonce = 0;  // tells the process from a later one with the same id

  uint64_t identity() const {
    return uint64_t{nonce} << 32 | uint64_t{static_cast<uint32_t>(pid)} << 8 | device;
  }
};
static_assert(sizeof(Gid) == 16);

}  // namespace stele::fake_efa
