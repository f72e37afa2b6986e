// Two-sided messages, which libfabric's `efa` provider needs for its handshake. A send is complete
// once it is in the receiver's mailbox, where it stays until a receive buffer is posted.
#include <algorithm>
#include <cstring>

#include "tests/fake_efa/engine.h"
#include "tests/fake_efa/host.h"

namespace stele::fake_efa {

Status Engine::send(Flight& flight) {
  Request& request = flight.request;
  std::array<iovec, kMaxScatter + 1> parts{};
  parts.back() = {request.inline_data.data(), request.inline_bytes};
  for (size_t i = 0; i < kMaxScatter; ++i) {
    const ibv_sge& part = request.scatter.parts.at(i);
    if (part.length == 0) continue;
    parts.at(i) = {local_memory(*flight.queue_pair, part, 0), part.length};
    if (parts.at(i).iov_base == nullptr) return Status::kBadLocalKey;
  }
  return request.link->send(request.to, flight.queue_pair->qp_base.qp_num, parts,
                            request.opcode == IBV_WR_SEND_WITH_IMM ? &request.immediate : nullptr);
}

void Engine::receives_posted() {
  if (mail_waiting_) deliver_mail();
}

void Engine::deliver_mail() {
  mail_waiting_ = false;
  for (size_t slot = 0; slot < Segment::kMailSlots; ++slot) {
    std::atomic<SlotState>& state = host_.segment.slot_states.at(slot);
    if (state != SlotState::kFull) continue;
    if (deliver(host_.segment.slots.at(slot))) {
      state = SlotState::kFree;
    } else {
      mail_waiting_ = true;
    }
  }
}

// Returns false if the mail must wait. Mail for a queue pair that has gone is dropped.
bool Engine::deliver(const Mail& mail) {
  QueuePairEntry& entry = host_.segment.queue_pairs.at(mail.to_device).at(mail.to_queue_pair);
  if (entry.domain == 0 || entry.qkey != mail.qkey) return true;
  QueuePair& queue_pair = *host_.queue_pairs.at(mail.to_device).at(mail.to_queue_pair);
  if (!entry.take_receive(entry.incarnation())) return false;
  const Receive receive = queue_pair.receives.front();
  queue_pair.receives.pop_front();

  Status status = mail.bytes <= receive.scatter.bytes() ? Status::kOk : Status::kBadLength;
  uint32_t copied = 0;
  for (const ibv_sge& part : receive.scatter.parts) {
    const uint32_t bytes = std::min(part.length, mail.bytes - copied);
    if (status != Status::kOk || bytes == 0) continue;
    if (char* into = local_memory(queue_pair, part, IBV_ACCESS_LOCAL_WRITE)) {
      std::memcpy(into, mail.payload.data() + copied, bytes);
      copied += bytes;
    } else {
      status = Status::kBadLocalKey;
    }
  }
  CompletionQueue::of(queue_pair.qp_base.recv_cq)
      .push({.queue_pair = &queue_pair,
             .id = receive.id,
             .status = status,
             .opcode = IBV_WC_RECV,
             .queue_pair_number = mail.to_queue_pair,
             .bytes = copied,
             .flags = mail.has_immediate ? uint32_t{IBV_WC_WITH_IMM} : 0,
             .immediate = mail.immediate,
             .from_queue_pair = mail.from_queue_pair,
             .from_address_handle = host_.segment.find_address_handle(entry.domain, mail.from),
             .from = mail.from});
  return true;
}

}  // namespace stele::fake_efa
