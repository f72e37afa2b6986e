// Bytes received and not yet consumed, always contiguous so that they are parsed in place.
//
// Only space() moves them. While anyone else holds a reference to block(), bytes that were received
// are never overwritten, which lets a large request or reply be passed on without a copy.
#pragma once

#include <cassert>
#include <span>
#include <string_view>

#include "common/base/block.h"

namespace stele::resp {

class Input {
 public:
  std::string_view data() const {
    return block_ ? std::string_view(block_->data() + begin_, end_ - begin_) : std::string_view();
  }
  size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }
  Block* block() const { return block_.get(); }

  void consume(size_t bytes) {
    assert(bytes <= size());
    begin_ += bytes;
  }
  // Forgets all but the first `bytes`. No read may be under way.
  void truncate(size_t bytes) {
    assert(bytes <= size());
    end_ = begin_ + bytes;
  }

  // Where to receive next. `frame_bytes` is the declared size of the frame at the front, if it is
  // incomplete. A peer can declare anything, so the buffer only grows in step with what arrives.
  std::span<char> space(size_t frame_bytes);
  void commit(size_t bytes);

 private:
  static constexpr size_t kMinReadBytes = 2048;
  static constexpr size_t kMaxReadBytes = size_t{256} << 10;

  void move_to(Ref<Block> block);

  Ref<Block> block_;
  size_t begin_ = 0;
  size_t end_ = 0;
  // Follows the size of recent bursts, so that idle and light connections hold little.
  size_t read_bytes_ = kMinReadBytes;
};

}  // namespace stele::resp
