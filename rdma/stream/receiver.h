// One direction of a stream, at its target: puts chunks back in order, and earns credit. No I/O.
//
// The inbox may change at any moment, and hold anything. So each byte is read from it once, and
// only the copy is used. No byte of a chunk is given out before all of it has passed its checksum.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "common/base/block.h"
#include "rdma/stream/format.h"
#include "rdma/write_port.h"

namespace stele::rdma::stream {

class Receiver {
 public:
  // A credit that is due can wait to share a doorbell. One that is overdue may hold up the peer.
  enum class Debt : uint8_t { kSmall, kDue, kOverdue };

  // The inbox must outlive it.
  Receiver(const Format& format, std::span<const char> inbox);

  // An early chunk waits in the inbox, and one that has been seen before is ignored.
  void on_chunk(uint16_t signal);

  bool readable() const { return !damaged_ && (!unread_.empty() || (arrived_ & 1) != 0); }
  // Returns how many bytes it gave. It may spoil the rest of `into`.
  size_t read(std::span<char> into);
  // The same in two steps. With no checksums, the bytes are the inbox's own.
  std::string_view peek();
  void skip(size_t bytes);
  // For good. What came before the damage has been given out.
  bool damaged() const { return damaged_; }
  // Those that have left the inbox.
  uint64_t chunks() const { return taken_; }

  Debt debt() const;
  // The caller posts the write.
  Write make_credit();

 private:
  size_t open_chunk(std::span<char> into);
  void leave_chunk();

  Format format_;
  std::span<const char> inbox_;
  uint64_t taken_ = 0;
  uint32_t arrived_ = 0;   // a bit for each chunk, from the next on
  size_t offset_ = 0;      // of the next chunk
  size_t next_bytes_ = 0;  // what that takes of the ring, once it has been opened
  // The rest of an opened chunk: in `copy_`, or else, with no checksum to pass, still in the inbox.
  std::string_view unread_;
  Ref<Block> copy_;
  size_t owed_chunks_ = 0;
  size_t owed_bytes_ = 0;
  bool damaged_ = false;
};

}  // namespace stele::rdma::stream
