#include "common/resp/input.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace stele::resp {

std::span<char> Input::space(size_t frame_bytes) {
  const bool exclusive = block_ && block_->references() == 1;
  const size_t missing = frame_bytes > size() ? frame_bytes - size() : 0;
  const size_t room = block_ ? block_->capacity() - end_ : 0;

  if (empty()) {
    begin_ = end_ = 0;
    const bool fits =
        exclusive && block_->capacity() >= read_bytes_ && block_->capacity() <= 2 * read_bytes_;
    if (!fits) block_ = Block::make(read_bytes_);
  } else if (missing > room && missing > read_bytes_) {
    if (Ref<Block> whole = Block::reuse(frame_bytes)) {
      move_to(std::move(whole));
    } else if (room < kMinReadBytes) {
      move_to(Block::make(std::min(frame_bytes, std::max(8 * size(), size() + read_bytes_))));
    }
  } else if (room < (missing > 0 ? missing : read_bytes_ / 2)) {
    // Doubling keeps the copying linear when a backlog builds up.
    const size_t wanted = size() + std::max(size(), read_bytes_);
    move_to(exclusive && block_->capacity() >= wanted ? block_ : Block::make(wanted));
  }
  return {block_->data() + end_, std::min(block_->capacity() - end_, kMaxReadBytes)};
}

void Input::commit(size_t bytes) {
  assert(block_ && end_ + bytes <= block_->capacity());
  end_ += bytes;
  // By all that is buffered, so that a frame which came in two reads fits in one block next time.
  if (size() >= read_bytes_) {
    read_bytes_ = std::min(2 * read_bytes_, kMaxReadBytes);
  } else if (size() < read_bytes_ / 16) {
    read_bytes_ = std::max(read_bytes_ / 2, kMinReadBytes);
  }
}

void Input::move_to(Ref<Block> block) {
  std::memmove(block->data(), block_->data() + begin_, size());
  end_ = size();
  begin_ = 0;
  block_ = std::move(block);
}

}  // namespace stele::resp
