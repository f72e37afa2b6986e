// What a write has that a read has not: an immediate, and a way of landing after its completion.
#include <algorithm>

#include "tests/fake_efa/engine.h"

namespace stele::fake_efa {
namespace {

// EFA documents no time between the tries for a receive. This one doubles, so as not to spin.
constexpr int64_t kFirstRetryNs = 100'000;
constexpr uint32_t kMaxDoublings = 9;

constexpr uint64_t kMaxStragglerBytes = uint64_t{256} << 20;

}  // namespace

Status Engine::signal(const Step& step, int64_t now_ns) {
  Flight& flight = *step.flight;
  const Status status = flight.request.link->signal(flight.request.to, transfer_of(flight));
  flight.signalled = status == Status::kOk;
  if (status != Status::kReceiverNotReady) return status;

  if (flight.retries == 0) host_.stats.add(Stats::kReceiverNotReady, 1);
  const uint32_t allowed = flight.queue_pair->receiver_retries;
  if (allowed != kRetryForEver && flight.retries == allowed) return status;
  schedule(now_ns + (kFirstRetryNs << flight.retries), step);
  flight.retries = std::min(flight.retries + 1, kMaxDoublings);
  return Status::kOk;
}

void Engine::plan_straggler(const Flight& flight, int64_t now_ns) {
  QueuePair& queue_pair = *flight.queue_pair;
  const Settings& settings = queue_pair.settings;
  const bool duplicate = flight.status == Status::kOk;
  const bool lost_touch =
      flight.status == Status::kReset || flight.status == Status::kStoppedResponding;
  if (!queue_pair.dice.chance(duplicate ? settings.duplicate_rate : lost_touch ? 0.5 : 0)) return;

  const Request& request = flight.request;
  const ibv_sge& part = request.scatter.parts[0];
  const char* source = local_memory(queue_pair, part, 0);
  if (source == nullptr || straggler_bytes_ + part.length > kMaxStragglerBytes) return;
  const bool signals = request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM &&
                       (duplicate || !flight.signalled) && queue_pair.dice.chance(0.5);
  const auto late_ns = static_cast<int64_t>(queue_pair.dice.below(settings.late_us * 1000 + 1));
  straggler_bytes_ += part.length;
  stragglers_.emplace(now_ns + late_ns, Straggler{.link = request.link,
                                                  .to = request.to,
                                                  .transfer = transfer_of(flight),
                                                  .bytes = {source, source + part.length},
                                                  .signals = signals,
                                                  .duplicate = duplicate});
}

// Nobody hears of a straggler's failure, and it does not wait for a receive.
void Engine::land_stragglers(int64_t now_ns) {
  while (!stragglers_.empty() && stragglers_.begin()->first <= now_ns) {
    Straggler late = std::move(stragglers_.extract(stragglers_.begin()).mapped());
    straggler_bytes_ -= late.bytes.size();
    const Piece whole{0, {late.bytes.data(), late.bytes.size()}};
    if (late.link->transfer(late.to, late.transfer, whole) != Status::kOk) continue;
    if (late.signals) late.link->signal(late.to, late.transfer);
    if (late.duplicate) host_.stats.add(Stats::kDuplicateWrites, 1);
  }
}

void Engine::complete_arrivals() {
  for (const Arrival& arrival : host_.segment.arrivals.take_all()) {
    const QueuePairEntry& entry =
        host_.segment.queue_pairs.at(arrival.to_device).at(arrival.to_queue_pair);
    if (entry.domain == 0 || entry.incarnation() != arrival.incarnation) continue;
    QueuePair& queue_pair = *host_.queue_pairs.at(arrival.to_device).at(arrival.to_queue_pair);
    uint64_t id = 0;
    if (!queue_pair.unsolicited) {
      id = queue_pair.receives.front().id;
      queue_pair.receives.pop_front();
    }
    CompletionQueue::of(queue_pair.qp_base.recv_cq)
        .push({.queue_pair = &queue_pair,
               .id = id,
               .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
               .queue_pair_number = arrival.to_queue_pair,
               .bytes = arrival.bytes,
               .flags = IBV_WC_WITH_IMM,
               .immediate = arrival.immediate,
               .from_queue_pair = arrival.from_queue_pair,
               .from_address_handle = host_.segment.find_address_handle(entry.domain, arrival.from),
               .from = arrival.from,
               .unsolicited = queue_pair.unsolicited});
  }
}

}  // namespace stele::fake_efa
