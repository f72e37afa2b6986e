// A long string, as a list of pieces. Each is an extent of the arena or, where that had no room, a
// heap block. It is filled once, perhaps straight from a socket, and its bytes never change again.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "common/base/block.h"
#include "common/protocol/checksum.h"
#include "server/records/arena.h"

namespace stele::server {

class Blob : public ExtentHolder {
 public:
  struct Piece {
    std::span<char> bytes;
    Ref<Block> heap;  // null for an extent
  };

  // Takes memory only as it is filled.
  Blob(Arena& arena, size_t bytes, Claim claim);
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  size_t size() const { return size_; }
  size_t missing_bytes() const { return size_ - filled_; }
  // Where the next bytes go. Only while some are missing.
  std::span<char> space();
  void commit(size_t bytes);
  void append(std::string_view bytes);

  uint64_t checksum() const { return checksum_; }
  std::span<const Piece> pieces() const { return pieces_; }
  bool wholly_in_arena() const { return heap_bytes_ == 0; }
  size_t heap_bytes() const { return heap_bytes_; }
  // What keeps the piece's bytes in place while a reply points at them.
  Shared& owner_of(const Piece& piece) const;

  // Copies elsewhere the pieces that lie in `slab`, or on the heap if that is null. Returns the
  // bytes moved. The owner's stamp must have changed first.
  size_t move_out_of(const Slab* slab, Claim claim);

 private:
  void advance(size_t bytes);
  Piece allocate(size_t bytes, Claim claim);
  void release(const Piece& piece);

  Arena& arena_;
  size_t size_;
  size_t filled_ = 0;
  size_t heap_bytes_ = 0;
  Claim claim_;
  std::vector<Piece> pieces_;
  std::span<char> unfilled_;                            // the end of the last piece
  std::unique_ptr<protocol::RunningChecksum> running_;  // until it is full
  uint64_t checksum_ = 0;
};

}  // namespace stele::server
