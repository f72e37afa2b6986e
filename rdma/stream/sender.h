// One direction of a stream, at its source: cuts bytes into chunks, as far as credit allows. No
// I/O.
//
// A chunk's place is used again only when the peer has credited it and the device has let go of it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "rdma/stream/format.h"
#include "rdma/write_port.h"

namespace stele::rdma::stream {

class Sender {
 public:
  // The outbox must outlive it.
  Sender(const Format& format, std::span<char> outbox);

  // Where the next chunk's payload goes. Empty until there is credit.
  std::span<char> space() const;
  // Makes a chunk of the first bytes of space(). The caller posts the write.
  Write commit(size_t payload_bytes);
  uint64_t chunks() const { return sent_; }

  // An atomic add that is emulated here, at its target. The signal holds the sum and not the
  // addend, so one that comes twice, or after a later one, adds nothing.
  void on_credit(uint16_t signal);
  void on_written(uint16_t signal);

 private:
  struct Chunk {
    uint32_t bytes;
    bool written;
  };

  void free_chunks();

  Format format_;
  std::span<char> outbox_;
  // Counts of chunks: freed_ <= credited_ <= sent_ <= freed_ + kWindow.
  uint64_t freed_ = 0;
  uint64_t credited_ = 0;
  uint64_t sent_ = 0;
  std::array<Chunk, kWindow> window_{};  // by number
  size_t offset_ = 0;                    // of the next chunk
  size_t used_bytes_ = 0;
};

}  // namespace stele::rdma::stream
