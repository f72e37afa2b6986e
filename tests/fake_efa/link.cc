#include "tests/fake_efa/link.h"

#include <infiniband/verbs.h>

#include <cstring>
#include <fstream>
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
  return to.queue_pair < kMaxQueuePairs &&
         segment_->queue_pairs.at(peer_.device).at(to.queue_pair).blackhole;
}

bool Link::peer_stopped() const {
  std::ifstream file("/proc/" + std::to_string(peer_.pid) + "/stat");
  std::string line;
  std::getline(file, line);
  // The state follows the program's name, which may hold any character.
  const size_t name_end = line.rfind(')');
  return name_end != std::string::npos && line.compare(name_end, 3, ") T") == 0;
}

Status Link::transfer(const Destination& to, const Transfer& transfer) {
  uint32_t domain = 0;
  if (const Status status = reach(to, domain); status != Status::kOk) return status;
  const auto translate = [&] {
    return segment_->translate(KeyKind::kRemote, transfer.remote_key, domain,
                               transfer.write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ,
                               transfer.remote_address, transfer.bytes);
  };
  // A dead process's tables stay as they were, so its death must be looked for before a refusal.
  const auto if_alive = [&](Status status) {
    const Status life = copy_in({}, 0);
    return life == Status::kOk ? status : life;
  };
  if (segment_->find_address_handle(domain, self_) == kNoAddressHandle) {
    return if_alive(Status::kUnknownPeer);
  }
  const uint64_t start = translate();
  if (start == 0) return if_alive(Status::kBadRemoteAddress);

  const uint64_t address = start + transfer.piece_offset;
  const Status status = transfer.write ? if_alive(Status::kOk)  //
                                       : copy_in(transfer.local_piece, address);
  if (status != Status::kOk) return status;
  if (transfer.write) {
    const iovec remote = remote_range(address, transfer.local_piece.iov_len);
    const ssize_t written = process_vm_writev(peer_.pid, &transfer.local_piece, 1, &remote, 1, 0);
    if (written != static_cast<ssize_t>(remote.iov_len)) return if_alive(Status::kBadRemoteAddress);
  }
  // The region may have been closed, and its memory reused, during the copy.
  return translate() == start ? Status::kOk : Status::kBadRemoteAddress;
}

Status Link::send(const Destination& to, uint32_t from_queue_pair, std::span<const iovec> parts,
                  const uint32_t* immediate) {
  uint32_t domain = 0;
  if (const Status status = reach(to, domain); status != Status::kOk) return status;
  if (const Status status = copy_in({}, 0); status != Status::kOk) return status;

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

Status Link::reach(const Destination& to, uint32_t& domain) {
  if (cut_) return Status::kBadAddressHandle;
  if (const Status status = open(); status != Status::kOk) return status;
  if (to.queue_pair >= kMaxQueuePairs) return Status::kNoSuchQueuePair;
  const QueuePairEntry& entry = segment_->queue_pairs.at(peer_.device).at(to.queue_pair);
  domain = entry.domain;
  return domain != 0 && entry.qkey == to.qkey ? Status::kOk : Status::kNoSuchQueuePair;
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
