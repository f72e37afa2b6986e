// The wire to one peer, and the checks that the peer's NIC would make.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "tests/fake_efa/failure.h"
#include "tests/fake_efa/segment.h"

namespace stele::fake_efa {

struct Destination {
  uint32_t queue_pair = 0;
  uint32_t qkey = 0;
};

// One piece of a read or a write.
struct Transfer {
  bool write;
  uint32_t remote_key;
  uint64_t remote_address;  // of the whole request, which is checked as a whole
  uint32_t bytes;
  uint32_t piece_offset;
  iovec local_piece;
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

  Status transfer(const Destination& to, const Transfer& transfer);
  Status send(const Destination& to, uint32_t from_queue_pair, std::span<const iovec> parts,
              const uint32_t* immediate);

  // Fails every later request, as destroying an address handle does.
  void cut() { cut_ = true; }

 private:
  Status open();
  Status reach(const Destination& to, uint32_t& domain);
  Status copy_in(iovec local, uint64_t remote_address);
  Status system_failure(int error);

  Gid self_;
  Gid peer_;
  Segment* segment_ = nullptr;
  bool cut_ = false;
  bool complained_ = false;
};

}  // namespace stele::fake_efa
