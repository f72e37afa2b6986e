// How a stream lies in a ring. This is a format between releases: change kVersion with it.
//
// Bytes travel in chunks, numbered from zero. A chunk is one write: a header and its payload. It
// starts on the first line after its predecessor, or at the ring's start if there is no such line,
// and so never wraps. The ring's last line is no chunk's; credits are written there.
//
// A chunk's signal is the low 15 bits of its number. A credit's has the top bit set, and the low 15
// bits of the count of chunks that have been read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace stele::rdma::stream {

inline constexpr int64_t kVersion = 1;

inline constexpr size_t kLineBytes = 64;
// The most chunks that have been sent and not credited.
inline constexpr size_t kWindow = 32;

inline constexpr uint16_t kCreditBit = 0x8000;
inline constexpr uint16_t kNumberMask = 0x7fff;

struct ChunkHeader {
  uint64_t checksum;
  uint64_t payload_bytes;  // never zero
};

// Both ends of a stream have the same.
struct Format {
  size_t chunk_area_bytes() const { return ring_bytes - kLineBytes; }
  // The longest that a chunk at this offset may be, with its header.
  size_t longest_chunk_at(size_t offset) const;
  // A chunk from another lap, or another stream, fails it. It guards against accidents only.
  uint64_t checksum(uint64_t number, std::string_view payload) const;

  size_t ring_bytes;  // a multiple of four lines
  uint64_t key;       // random for each stream
  // No device is involved, so nothing can land late, and chunks have no checksum.
  bool mapped;
};

// What a chunk takes of its ring.
constexpr size_t chunk_bytes(size_t payload_bytes) {
  return (sizeof(ChunkHeader) + payload_bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
}

// How far a signal's number is ahead of `count`. One that is behind comes out as far ahead.
constexpr size_t ahead_of(uint64_t count, uint16_t signal) {
  return (signal - count) & kNumberMask;
}

}  // namespace stele::rdma::stream
