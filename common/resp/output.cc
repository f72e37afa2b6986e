#include "common/resp/output.h"

#include <algorithm>
#include <cassert>

namespace stele::resp {
namespace {

constexpr size_t kOutputBlockBytes = size_t{16} << 10;
constexpr size_t kMaxIdleSegments = 256;

}  // namespace

void Output::lend(std::string_view bytes, Shared* owner) {
  if (owner == nullptr || bytes.size() < kLendBytes) return append(bytes);
  seal_tail();
  segments_.push_back({bytes, Ref<Shared>(owner)});
  size_ += bytes.size();
}

void Output::splice(Output& other) {
  for (size_t i = other.first_; i < other.segments_.size(); ++i) {
    lend(other.segments_[i].bytes, other.segments_[i].owner.get());
  }
  lend({other.unsealed_, other.tail_}, other.block_.get());
  other.clear();
}

void Output::move_front(size_t bytes, Output& other) {
  assert(bytes <= first_piece().size());
  other.lend(first_piece().substr(0, bytes),
             first_ < segments_.size() ? segments_[first_].owner.get() : block_.get());
  consume(bytes);
}

size_t Output::copy_lent(const std::function<bool(std::string_view)>& unwanted, size_t max_bytes) {
  size_t copied = 0;
  for (size_t i = first_; i < segments_.size() && copied < max_bytes; ++i) {
    const std::string_view bytes = segments_[i].bytes;
    if (!unwanted(bytes)) continue;
    const Ref<Block> copy = Block::make(bytes.size());
    segments_[i] = {{copy->data(), bytes.copy(copy->data(), bytes.size())},
                    Ref<Shared>(copy.get())};
    copied += bytes.size();
  }
  return copied;
}

std::span<std::string_view> Output::front(std::span<std::string_view> pieces, size_t max_bytes) {
  size_t count = 0;
  for (size_t i = first_; i <= segments_.size() && count < pieces.size() && max_bytes > 0; ++i) {
    if (never_reused(i) != front_never_reused()) break;
    std::string_view bytes =
        i < segments_.size() ? segments_[i].bytes : std::string_view(unsealed_, tail_);
    bytes = bytes.substr(0, max_bytes);
    max_bytes -= bytes.size();
    if (!bytes.empty()) pieces[count++] = bytes;
  }
  return pieces.first(count);
}

void Output::consume(size_t bytes) {
  assert(bytes <= size_);
  size_ -= bytes;
  if (size_ == 0) {
    segments_.clear();
    if (segments_.capacity() > kMaxIdleSegments) segments_.shrink_to_fit();
    first_ = 0;
    block_ = {};
    unsealed_ = tail_ = limit_ = nullptr;
    return;
  }
  for (; first_ < segments_.size() && bytes >= segments_[first_].bytes.size(); ++first_) {
    bytes -= segments_[first_].bytes.size();
    segments_[first_].owner = {};
  }
  if (first_ < segments_.size()) {
    segments_[first_].bytes.remove_prefix(bytes);
  } else {
    unsealed_ += bytes;
  }
  if (first_ > segments_.size() / 2) {
    segments_.erase(segments_.begin(), segments_.begin() + static_cast<ptrdiff_t>(first_));
    first_ = 0;
  }
}

std::string Output::take_string() {
  std::string text;
  text.reserve(size_);
  for (size_t i = first_; i < segments_.size(); ++i) text += segments_[i].bytes;
  text.append(unsealed_, tail_);
  clear();
  return text;
}

void Output::start_block(size_t bytes) {
  seal_tail();
  // Blocks grow with the backlog, so that a long reply is few segments.
  const size_t usual = std::clamp(size_ / 4, kOutputBlockBytes, 4 * kOutputBlockBytes);
  block_ = Block::make(std::max(bytes, usual));
  unsealed_ = tail_ = block_->data();
  limit_ = tail_ + block_->capacity();
}

void Output::seal_tail() {
  if (unsealed_ == tail_) return;
  segments_.push_back({{unsealed_, tail_}, Ref<Shared>(block_.get())});
  unsealed_ = tail_;
}

}  // namespace stele::resp
