#include "tests/fake_efa/link.h"

#include <infiniband/verbs.h>

#include <cstring>
#include <string>

namespace stele::fake_efa {
namespace {

iovec remote_range(uint64_t address, size_t bytes) {
  return {reinterpret_cast<void*>(address), bytes};
}

}  // namespace

bool Link::silent(const Destination& to) {
  const Status status = open();
  if (status != Status::kOk) return status == Status::kNeverAnswered;
  return to.queue_pair < kMaxQueuePairs && entry_at(to).blackhole;
}

bool Link::peer_stopped() const { return thread_state(peer_.pid, peer_.pid) == 'T'; }

Status Link::transfer(const Destination& to, const Transfer& transfer, const Piece& piece) {
  return transfer.write ? write(to, transfer, piece) : read(to, transfer, piece);
}

Status Link::signal(const Destination& to, const Transfer& transfer) {
  uint32_t domain = 0;
  if (const Status status = reach(to, domain); status != Status::kOk) return status;
  // Read before the checks, so that they are not those of a predecessor.
  const uint32_t incarnation = entry_at(to).incarnation();
  uint64_t start = 0;
  if (const Status status = admit(to, transfer, start); status != Status::kOk) return status;
  if (const Status status = if_alive(Status::kOk); status != Status::kOk) return status;

  const Immediate& immediate = transfer.immediate.value();
  const std::optional<uint32_t> slot = segment_->arrivals.reserve();
  if (!slot) return Status::kReceiverNotReady;
  if (!immediate.unsolicited && !entry_at(to).take_receive(incarnation)) {
    segment_->arrivals.release(*slot);
    return Status::kReceiverNotReady;
  }
  segment_->arrivals.add(*slot, {.from = self_,
                                 .from_queue_pair = immediate.from_queue_pair,
                                 .to_device = peer_.device,
                                 .to_queue_pair = to.queue_pair,
                                 .incarnation = incarnation,
                                 .bytes = transfer.bytes,
                                 .immediate = immediate.value});
  segment_->ring();
  return Status::kOk;
}

Status Link::send(const Destination& to, uint32_t from_queue_pair, std::span<const iovec> parts,
                  const uint32_t* immediate) {
  uint32_t domain = 0;
  if (const Status status = reach(to, domain); status != Status::kOk) return status;
  if (const Status status = if_alive(Status::kOk); status != Status::kOk) return status;

  for (size_t slot = 0; slot < Segment::kMailSlots; ++slot) {
    std::atomic<SlotState>& state = segment_->slot_states.at(slot);
    SlotState expected = SlotState::kFree;
    if (!state.compare_exchange_strong(expected, SlotState::kWriting)) continue;
    Mail& mail = segment_->slots.at(slot);
    mail.from = self_;
    mail.from_queue_pair = from_queue_pair;
    mail.to_device = peer_.device;
    mail.to_queue_pair = to.queue_pair;
    mail.qkey = to.qkey;
    mail.has_immediate = immediate != nullptr;
    mail.immediate = immediate != nullptr ? *immediate : 0;
    mail.bytes = 0;
    for (const iovec& part : parts) {
      if (part.iov_len == 0) continue;
      std::memcpy(mail.payload.data() + mail.bytes, part.iov_base, part.iov_len);
      mail.bytes += static_cast<uint32_t>(part.iov_len);
    }
    state = SlotState::kFull;
    segment_->new_mail = true;
    segment_->ring();
    return Status::kOk;
  }
  return Status::kReceiverNotReady;
}

Status Link::open() {
  if (segment_ != nullptr) return Status::kOk;
  if (peer_.prefix != Gid{}.prefix || peer_.device >= kMaxDevices) return Status::kNeverAnswered;
  segment_ = map_segment(peer_);
  return segment_ != nullptr ? Status::kOk : system_failure(errno);
}

QueuePairEntry& Link::entry_at(const Destination& to) const {
  return segment_->queue_pairs.at(peer_.device).at(to.queue_pair);
}

Status Link::reach(const Destination& to, uint32_t& domain) {
  if (const Status status = open(); status != Status::kOk) return status;
  if (to.queue_pair >= kMaxQueuePairs) return Status::kNoSuchQueuePair;
  const QueuePairEntry& entry = entry_at(to);
  domain = entry.domain;
  return domain != 0 && entry.qkey == to.qkey ? Status::kOk : Status::kNoSuchQueuePair;
}

// Makes the peer's checks, and finds where the transfer starts in its memory.
Status Link::admit(const Destination& to, const Transfer& transfer, uint64_t& start) {
  uint32_t domain = 0;
  if (const Status status = reach(to, domain); status != Status::kOk) return status;
  if (segment_->find_address_handle(domain, self_) == kNoAddressHandle) {
    return if_alive(Status::kUnknownPeer);
  }
  if (transfer.immediate && transfer.immediate->unsolicited != entry_at(to).unsolicited) {
    return if_alive(Status::kFeatureMismatch);
  }
  start = segment_->translate(KeyKind::kRemote, transfer.remote_key, domain,
                              transfer.write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ,
                              transfer.remote_address, transfer.bytes);
  return start != 0 ? Status::kOk : if_alive(Status::kBadRemoteAddress);
}

Status Link::read(const Destination& to, const Transfer& transfer, const Piece& piece) {
  uint64_t start = 0;
  Status status = admit(to, transfer, start);
  if (status == Status::kOk) status = copy_in(piece.local, start + piece.offset);
  // The region may have been closed, and its memory reused, during the copy.
  return status == Status::kOk ? admit(to, transfer, start) : status;
}

Status Link::write(const Destination& to, const Transfer& transfer, const Piece& piece) {
  for (;;) {
    uint64_t start = 0;
    Status status = admit(to, transfer, start);
    if (status == Status::kOk) status = if_alive(status);
    if (status != Status::kOk || piece.local.iov_len == 0) return status;

    Copies::Copy* copy =
        segment_->copies.begin(transfer.remote_key, start + piece.offset, piece.local.iov_len);
    if (copy == nullptr) return Status::kStoppedResponding;
    const bool copied = admit(to, transfer, start) == Status::kOk &&
                        process_vm_writev(peer_.pid, &piece.local, 1, copy->range(), 1, 0) ==
                            static_cast<ssize_t>(piece.local.iov_len);
    const bool cancelled = copy->cancelled();
    copy->end();
    if (copied) return Status::kOk;
    if (cancelled) continue;
    status = admit(to, transfer, start);
    return status != Status::kOk ? status : if_alive(Status::kBadRemoteAddress);
  }
}

// A dead process's tables stay as they were, so its death must be looked for before a verdict.
Status Link::if_alive(Status status) {
  const Status life = copy_in({}, 0);
  return life == Status::kOk ? status : life;
}

// Reads the peer's nonce in the same call as the bytes, so they cannot be another process's.
Status Link::copy_in(iovec local, uint64_t remote_address) {
  uint32_t nonce = ~peer_.nonce;
  const std::array<iovec, 2> into = {iovec{&nonce, sizeof(nonce)}, local};
  const std::array<iovec, 2> from = {remote_range(segment_->nonce_address, sizeof(nonce)),
                                     remote_range(remote_address, local.iov_len)};
  const ssize_t copied = process_vm_readv(peer_.pid, into.data(), 2, from.data(), 2, 0);
  if (copied < 0) return system_failure(errno);
  if (nonce != peer_.nonce) return Status::kNoSuchQueuePair;
  const bool whole = static_cast<size_t>(copied) == sizeof(nonce) + local.iov_len;
  return whole ? Status::kOk : Status::kBadRemoteAddress;
}

Status Link::system_failure(int error) {
  if (error == ESRCH || error == EFAULT) return Status::kNoSuchQueuePair;
  if (!complained_) {
    complain("cannot reach process " + std::to_string(peer_.pid) + ": " + std::strerror(error) +
             ". Both sides need the same user and PID namespace, and a kernel.yama.ptrace_scope"
             " of 0 or 1.");
    complained_ = true;
  }
  return Status::kNeverAnswered;
}

}  // namespace stele::fake_efa
