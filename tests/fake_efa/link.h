// The wire to one peer, and the checks that the peer's NIC would make.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <optional>
#include <span>

#include "tests/fake_efa/failure.h"
#include "tests/fake_efa/segment.h"

namespace stele::fake_efa {

struct Destination {
  uint32_t queue_pair = 0;
  uint32_t qkey = 0;
};

// What a write with an immediate says beside its bytes.
struct Immediate {
  uint32_t value;
  uint32_t from_queue_pair;
  bool unsolicited;  // as that queue pair was made
};

// A read or a write. It is checked as a whole for each of its pieces.
struct Transfer {
  bool write;
  uint32_t remote_key;
  uint64_t remote_address;
  uint32_t bytes;
  std::optional<Immediate> immediate;
};

struct Piece {
  uint32_t offset;
  iovec local;
};

// No call needs the peer to run. Not thread-safe.
class Link {
 public:
  Link(const Gid& self, const Gid& peer) : self_(self), peer_(peer) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link() { unmap_segment(segment_); }

  // True if the peer is not a fake device, may not be opened, or drops all traffic.
  bool silent(const Destination& to);
  bool peer_stopped() const;

  Status transfer(const Destination& to, const Transfer& transfer, const Piece& piece);
  // Gives the peer the immediate of a write that is in place.
  Status signal(const Destination& to, const Transfer& transfer);
  Status send(const Destination& to, uint32_t from_queue_pair, std::span<const iovec> parts,
              const uint32_t* immediate);

  // Its address handle has been destroyed. What is already on the wire may still land.
  void cut() { cut_ = true; }
  bool is_cut() const { return cut_; }

 private:
  Status open();
  QueuePairEntry& entry_at(const Destination& to) const;
  Status reach(const Destination& to, uint32_t& domain);
  Status admit(const Destination& to, const Transfer& transfer, uint64_t& start);
  Status read(const Destination& to, const Transfer& transfer, const Piece& piece);
  Status write(const Destination& to, const Transfer& transfer, const Piece& piece);
  Status if_alive(Status status);
  Status copy_in(iovec local, uint64_t remote_address);
  Status system_failure(int error);

  Gid self_;
  Gid peer_;
  Segment* segment_ = nullptr;
  bool cut_ = false;
  bool complained_ = false;
};

}  // namespace stele::fake_efa
