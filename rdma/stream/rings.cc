#include "rdma/stream/rings.h"

namespace stele::rdma::stream {

Rings::Rings(Hub& hub, PortDriver& driver, WritePort::Role role, size_t ring_bytes, uint64_t key,
             Owner& owner)
    : hub_(hub),
      driver_(driver),
      owner_(&owner),
      news_(hub.loop().timer([this] { owner_->on_news(); })),
      format_{.ring_bytes = ring_bytes, .key = key, .mapped = driver.port().mapped()},
      claim_(hub, ring_bytes),
      pair_(driver.port().open(role, ring_bytes, *this)) {}

void Rings::connect(std::string_view offer, std::string_view peer_ip) {
  pair_->connect(offer, peer_ip);
  driver_.poll_soon();
}

void Rings::send() {
  const std::span<const Write> writes = duplex_->take_writes();
  if (writes.empty()) return;
  pair_->post(writes);
  ++hub_.counts().doorbells;
  if (!format_.mapped) driver_.poll_soon();
}

void Rings::catch_up() {
  if (format_.mapped) return pair_->poll();
  // A poll is bounded, and other pairs may keep the port busy for ever.
  constexpr int kMaxPolls = 64;
  for (int polls = 0; polls < kMaxPolls && driver_.port().poll();) ++polls;
  driver_.poll_soon();
}

// The owner is told at once, which saves a turn of the loop.
void Rings::on_readable() {
  polling_ = true;
  pair_->poll();
  polling_ = false;
  owner_->on_news();
}

void Rings::on_connected() {
  duplex_.emplace(format_, pair_->inbox(), pair_->outbox());
  if (format_.mapped) watch_ = hub_.loop().watch(pair_->wait_fd(), [this] { on_readable(); });
  wake();
}

void Rings::on_arrival(uint16_t signal) {
  if (duplex_) duplex_->on_arrival(signal);
  if (!polling_) wake();
}

void Rings::on_written(uint16_t signal) {
  duplex_->on_written(signal);
  wake();
}

void Rings::on_failure(std::string_view why) {
  failure_ = why.empty() ? "a write failed" : why;
  watch_.reset();
  wake();
}

}  // namespace stele::rdma::stream
