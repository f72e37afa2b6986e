#include "rdma/stream/duplex.h"

#include <cassert>
#include <utility>

namespace stele::rdma::stream {

void Duplex::on_arrival(uint16_t signal) {
  heard_ = true;
  (signal & kCreditBit) != 0 ? sender_.on_credit(signal) : receiver_.on_chunk(signal);
}

void Duplex::on_written(uint16_t signal) {
  if ((signal & kCreditBit) == 0) return sender_.on_written(signal);
  assert(credits_under_way_ > 0);
  --credits_under_way_;
}

size_t Duplex::write(std::span<const std::string_view> pieces) {
  size_t taken = 0;
  std::span<char> into = space();
  size_t filled = 0;
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      if (into.empty()) return taken;
      const size_t bytes = piece.copy(&into[filled], into.size() - filled);
      piece.remove_prefix(bytes);
      taken += bytes;
      filled += bytes;
      if (filled < into.size()) continue;
      commit(std::exchange(filled, 0));
      into = space();
    }
  }
  if (filled > 0) commit(filled);
  return taken;
}

bool Duplex::pressed() const {
  size_t ready_bytes = 0;
  for (const Write& write : std::span(ready_).first(ready_count_)) ready_bytes += write.bytes;
  return 2 * ready_bytes >= format_.ring_bytes || space().empty() || owes(Receiver::Debt::kOverdue);
}

std::span<const Write> Duplex::take_writes() {
  if (has_writes() && owes(Receiver::Debt::kDue)) add_credit();
  return std::span(ready_).first(std::exchange(ready_count_, 0));
}

void Duplex::add_credit() {
  ready_[ready_count_++] = receiver_.make_credit();
  if (!format_.mapped) ++credits_under_way_;
}

}  // namespace stele::rdma::stream
