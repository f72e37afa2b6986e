#include "rdma/stream/receiver.h"

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstring>

#include "common/protocol/safeguards.h"

namespace stele::rdma::stream {

Receiver::Receiver(const Format& format, std::span<const char> inbox)
    : format_(format), inbox_(inbox) {
  static_assert(kWindow <= 8 * sizeof arrived_);
  assert(inbox.size() == format.ring_bytes);
}

void Receiver::on_chunk(uint16_t signal) {
  if (const size_t ahead = ahead_of(taken_, signal); ahead < kWindow) arrived_ |= 1U << ahead;
}

size_t Receiver::read(std::span<char> into) {
  size_t filled = 0;
  while (filled < into.size() && readable()) {
    if (unread_.empty()) {
      filled += open_chunk(into.subspan(filled));
      continue;
    }
    const size_t bytes = unread_.copy(&into[filled], into.size() - filled);
    skip(bytes);
    filled += bytes;
  }
  return filled;
}

std::string_view Receiver::peek() {
  if (unread_.empty() && readable()) open_chunk({});
  return unread_;
}

void Receiver::skip(size_t bytes) {
  assert(bytes > 0 && bytes <= unread_.size());
  unread_.remove_prefix(bytes);
  if (!unread_.empty()) return;
  if (format_.mapped) leave_chunk();
  copy_ = {};
}

// Gives out the whole chunk and returns its length, or leaves it in `unread_`.
size_t Receiver::open_chunk(std::span<char> into) {
  ChunkHeader header{};
  std::memcpy(&header, &inbox_[offset_], sizeof header);
  // Or the compiler might load it again, and use another length than it checked.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const size_t bytes = header.payload_bytes;
  damaged_ = bytes == 0 || bytes > format_.longest_chunk_at(offset_) - sizeof header;
  if (damaged_) return 0;
  next_bytes_ = chunk_bytes(bytes);
  const std::string_view payload(&inbox_[offset_ + sizeof header], bytes);
  if (format_.mapped) {
    unread_ = payload;
    return 0;
  }

  if (bytes > into.size()) copy_ = Block::make(bytes);
  char* copy = copy_ ? copy_->data() : into.data();
  payload.copy(copy, bytes);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  damaged_ = format_.checksum(taken_, {copy, bytes}) != header.checksum &&
             protocol::enforced(protocol::Safeguard::kChunkChecksum);
  if (damaged_) return 0;
  leave_chunk();
  if (!copy_) return bytes;
  unread_ = {copy, bytes};
  return 0;
}

void Receiver::leave_chunk() {
  ++taken_;
  arrived_ >>= 1;
  offset_ = (offset_ + next_bytes_) % format_.chunk_area_bytes();
  ++owed_chunks_;
  owed_bytes_ += next_bytes_;
}

Receiver::Debt Receiver::debt() const {
  const size_t quarters =
      std::max(4 * owed_chunks_ / kWindow, 4 * owed_bytes_ / format_.ring_bytes);
  if (quarters == 0) return Debt::kSmall;
  return quarters == 1 ? Debt::kDue : Debt::kOverdue;
}

Write Receiver::make_credit() {
  owed_chunks_ = owed_bytes_ = 0;
  return {.offset = static_cast<uint32_t>(format_.chunk_area_bytes()),
          .bytes = sizeof(uint64_t),
          .signal = static_cast<uint16_t>(kCreditBit | (taken_ & kNumberMask))};
}

}  // namespace stele::rdma::stream
