#include "rdma/stream/sender.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace stele::rdma::stream {

Sender::Sender(const Format& format, std::span<char> outbox) : format_(format), outbox_(outbox) {
  assert(outbox.size() == format.ring_bytes && format.ring_bytes % (4 * kLineBytes) == 0);
}

std::span<char> Sender::space() const {
  const size_t room =
      std::min(format_.longest_chunk_at(offset_), format_.chunk_area_bytes() - used_bytes_);
  if (room == 0 || sent_ - freed_ == kWindow) return {};
  return outbox_.subspan(offset_, room).subspan(sizeof(ChunkHeader));
}

Write Sender::commit(size_t payload_bytes) {
  assert(payload_bytes > 0 && payload_bytes <= space().size());
  ChunkHeader header{.payload_bytes = payload_bytes};
  if (!format_.mapped) header.checksum = format_.checksum(sent_, {space().data(), payload_bytes});
  std::memcpy(&outbox_[offset_], &header, sizeof header);

  const Write write{.offset = static_cast<uint32_t>(offset_),
                    .bytes = static_cast<uint32_t>(sizeof header + payload_bytes),
                    .signal = static_cast<uint16_t>(sent_ & kNumberMask)};
  const size_t bytes = chunk_bytes(payload_bytes);
  window_[sent_++ % kWindow] = {static_cast<uint32_t>(bytes), format_.mapped};
  used_bytes_ += bytes;
  offset_ = (offset_ + bytes) % format_.chunk_area_bytes();
  return write;
}

void Sender::on_credit(uint16_t signal) {
  const size_t addend = ahead_of(credited_, signal);
  if (addend > sent_ - credited_) return;
  credited_ += addend;
  free_chunks();
}

void Sender::on_written(uint16_t signal) {
  const uint64_t number = freed_ + ahead_of(freed_, signal);
  assert(number < sent_);
  window_[number % kWindow].written = true;
  free_chunks();
}

void Sender::free_chunks() {
  for (; freed_ < credited_ && window_[freed_ % kWindow].written; ++freed_)
    used_bytes_ -= window_[freed_ % kWindow].bytes;
}

}  // namespace stele::rdma::stream
