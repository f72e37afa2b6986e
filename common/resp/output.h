// Bytes waiting to be sent: small ones are copied into pooled blocks, and large ones are sent from
// where they lie. An empty Output holds no block. Its owner bounds its size.
#pragma once

#include <cassert>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/block.h"

namespace stele::resp {

class Output {
 public:
  // Below this size a copy is cheaper than a reference.
  static constexpr size_t kLendBytes = size_t{16} << 10;

  Output() = default;
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // Room for `bytes` at the end; commit() says how many of them were filled.
  char* reserve(size_t bytes) {
    if (static_cast<size_t>(limit_ - tail_) < bytes) start_block(bytes);
    return tail_;
  }
  void commit(size_t bytes) {
    assert(bytes <= static_cast<size_t>(limit_ - tail_));
    tail_ += bytes;
    size_ += bytes;
  }

  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(reserve(bytes.size()), bytes.data(), bytes.size());
    commit(bytes.size());
  }
  // `owner` keeps the bytes unchanged for as long as it is referenced. If it is null they are
  // copied.
  void lend(std::string_view bytes, Shared* owner);
  // Moves all of `other` to the end of this.
  void splice(Output& other);

  // The bytes at the front that lie together. Bytes that were added in one call always do.
  std::string_view first_piece() const {
    return first_ < segments_.size() ? segments_[first_].bytes : std::string_view(unsealed_, tail_);
  }
  // Moves that much of first_piece() to the end of `other`.
  void move_front(size_t bytes, Output& other);
  // Copies lent pieces for which `unwanted` holds, so that their owners are let go. It stops after
  // about `max_bytes`, and returns how many it copied.
  size_t copy_lent(const std::function<bool(std::string_view)>& unwanted, size_t max_bytes);

  // Fills `pieces` with up to `max_bytes` from the front, and returns the part of it used. They
  // are alike in Shared::never_reused().
  std::span<std::string_view> front(std::span<std::string_view> pieces, size_t max_bytes);
  bool front_never_reused() const { return never_reused(first_); }
  void consume(size_t bytes);
  void clear() { consume(size_); }
  std::string take_string();

 private:
  struct Segment {
    std::string_view bytes;
    Ref<Shared> owner;
  };

  bool never_reused(size_t segment) const {
    return segment < segments_.size() && segments_[segment].owner->never_reused();
  }
  void start_block(size_t bytes);
  void seal_tail();

  // The contents are segments_ from first_ on, then [unsealed_, tail_) of block_.
  std::vector<Segment> segments_;
  size_t first_ = 0;
  Ref<Block> block_;
  char* unsealed_ = nullptr;
  char* tail_ = nullptr;
  char* limit_ = nullptr;
  size_t size_ = 0;
};

}  // namespace stele::resp
