#include "tests/fake_efa/engine.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <limits>
#include <thread>
#include <utility>

namespace stele::fake_efa {
namespace {

constexpr uint32_t kMaxPieces = 4;
constexpr int64_t kIdleSleepNs = 3'600'000'000'000;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

int64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

void Engine::start() {
  if (started_) return;
  started_ = true;
  // Under Yama only ancestors may read a process unless it agrees. Fails harmlessly without Yama.
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  // The thread must not take signals that the program means to wait for.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  std::thread([this] { serve(); }).detach();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void Engine::serve() {
  pthread_setname_np(pthread_self(), "fake-efa");
  for (;;) {
    const uint32_t bell = host_.segment.bell;
    std::unique_lock lock(host_.mutex);
    thread_wakes_ns_ = 0;
    run();
    const int64_t now_ns = monotonic_ns();
    thread_wakes_ns_ = std::min(next_due_ns(), now_ns + kIdleSleepNs);
    const int64_t sleep_ns = std::max<int64_t>(thread_wakes_ns_ - now_ns, 0);
    lock.unlock();
    host_.segment.wait(bell, sleep_ns);
  }
}

int64_t Engine::next_due_ns() const {
  return std::min(steps_.empty() ? kNever : steps_.begin()->first,
                  stragglers_.empty() ? kNever : stragglers_.begin()->first);
}

void Engine::ring_doorbell(QueuePair& queue_pair, std::span<Request> requests) {
  // As rdma-core does, a post above the device's limit rings once for each part.
  for (std::span<const Request> rest = requests; !rest.empty();) {
    const size_t part = std::min<size_t>(rest.size(), queue_pair.settings.max_batch);
    count(queue_pair, rest.first(part));
    rest = rest.subspan(part);
  }
  const int64_t now_ns = monotonic_ns();
  for (Request& request : requests) {
    ++queue_pair.sends_held;
    plan(std::make_shared<Flight>(Flight{&queue_pair, std::move(request)}), now_ns);
  }
  run_until(now_ns);
}

void Engine::count(const QueuePair& queue_pair, std::span<const Request> requests) {
  Stats& stats = host_.stats;
  if (std::ranges::any_of(requests, &Request::is_read)) stats.add(Stats::kDoorbells, 1);
  if (std::ranges::any_of(requests, &Request::is_write)) stats.add(Stats::kWriteDoorbells, 1);
  for (const Request& request : requests) {
    const auto bytes = static_cast<int64_t>(request.bytes());
    if (request.is_read()) {
      stats.add(Stats::kReads, 1);
      stats.add(Stats::kReadsOfDevice + queue_pair.device, 1);
      stats.add(Stats::kReadBytes, bytes);
    } else if (request.is_write()) {
      stats.add(Stats::kWrites, 1);
      stats.add(Stats::kWriteBytes, bytes);
    } else {
      stats.add(Stats::kSends, 1);
    }
  }
}

void Engine::run() {
  if (next_due_ns() != kNever) run_until(monotonic_ns());
  complete_arrivals();
  if (host_.segment.new_mail.exchange(false)) deliver_mail();
}

void Engine::forget(const QueuePair& queue_pair) {
  std::erase_if(steps_,
                [&](const auto& entry) { return entry.second.flight->queue_pair == &queue_pair; });
  receives_posted();
}

void Engine::plan(const std::shared_ptr<Flight>& flight, int64_t now_ns) {
  const Settings& settings = flight->queue_pair->settings;
  const Request& request = flight->request;
  if (request.bytes() > (request.is_send() ? kMaxSendBytes : settings.max_read_bytes)) {
    schedule(now_ns, {.flight = flight, .fault = Status::kBadLength});
  } else if (settings.blackhole || (settings.drop_writes && request.is_write()) ||
             request.link->silent(request.to) ||
             (settings.stopped_is_silent && request.link->peer_stopped())) {
    const uint64_t wait_us = std::max(settings.give_up_ms * 1000, settings.delay_us);
    schedule(now_ns + static_cast<int64_t>(wait_us) * 1000,
             {.flight = flight, .fault = Status::kNeverAnswered});
  } else if (request.is_send()) {
    schedule(now_ns, {flight});
  } else {
    plan_transfer(flight, now_ns);
  }
}

void Engine::plan_transfer(const std::shared_ptr<Flight>& flight, int64_t now_ns) {
  const Settings& settings = flight->queue_pair->settings;
  const Request& request = flight->request;
  Dice& dice = flight->queue_pair->dice;
  const bool fails =
      dice.chance(request.is_write() ? settings.write_fail_rate : settings.fail_rate);
  // The fault strikes among the steps, so it may leave none, some or all of them done.
  const bool shuffled = settings.seed.has_value() || fails;
  const uint64_t delay_ns = dice.below(settings.delay_us * 1000 + 1);
  const auto draw_due_ns = [&] {
    if (!shuffled) return now_ns + static_cast<int64_t>(delay_ns);
    // With no delay, times in the past shuffle the steps and still leave them all due at once.
    if (settings.delay_us == 0) return now_ns - static_cast<int64_t>(dice.below(1024));
    return now_ns + static_cast<int64_t>(dice.below(delay_ns + 1));
  };

  const auto bytes = static_cast<uint32_t>(request.bytes());
  uint64_t pieces = shuffled ? 1 + dice.below(kMaxPieces) : 1;
  uint32_t offset = 0;
  int64_t whole_ns = 0;
  do {
    const uint32_t left = bytes - offset;
    const bool last = --pieces == 0 || left < 2;
    const auto piece = last ? left : static_cast<uint32_t>(1 + dice.below(left - 1));
    const int64_t due_ns = draw_due_ns();
    schedule(due_ns, {flight, offset, piece});
    whole_ns = std::max(whole_ns, due_ns);
    offset += piece;
  } while (offset < bytes);

  // Steps that are due together run in the order in which they were scheduled.
  if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    schedule(std::max(whole_ns, draw_due_ns()), {.flight = flight, .signals = true});
  }
  if (fails) {
    const Status fault = dice.chance(0.5) ? Status::kReset : Status::kStoppedResponding;
    schedule(draw_due_ns(), {.flight = flight, .fault = fault});
  }
}

void Engine::schedule(int64_t due_ns, Step step) {
  ++step.flight->steps_left;
  steps_.emplace(due_ns, std::move(step));
}

void Engine::run_until(int64_t now_ns) {
  while (!steps_.empty() && steps_.begin()->first <= now_ns) {
    const Step step = std::move(steps_.begin()->second);
    steps_.erase(steps_.begin());
    Flight& flight = *step.flight;
    if (flight.status == Status::kOk) flight.status = carry_out(step, now_ns);
    if (--flight.steps_left == 0) complete(flight, now_ns);
  }
  land_stragglers(now_ns);
  if (next_due_ns() < thread_wakes_ns_) {
    thread_wakes_ns_ = next_due_ns();
    host_.segment.ring();
  }
}

Status Engine::carry_out(const Step& step, int64_t now_ns) {
  Flight& flight = *step.flight;
  if (flight.queue_pair->qp_base.state != IBV_QPS_RTS) return Status::kFlushed;
  if (step.fault != Status::kOk) return step.fault;
  if (flight.request.link->is_cut()) return Status::kBadAddressHandle;
  if (flight.request.is_send()) return send(flight);
  return step.signals ? signal(step, now_ns) : transfer(step);
}

Transfer Engine::transfer_of(const Flight& flight) {
  const Request& request = flight.request;
  Transfer transfer{.write = request.is_write(),
                    .remote_key = request.remote_key,
                    .remote_address = request.remote_address,
                    .bytes = request.scatter.parts[0].length};
  if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    transfer.immediate = Immediate{.value = request.immediate,
                                   .from_queue_pair = flight.queue_pair->qp_base.qp_num,
                                   .unsolicited = flight.queue_pair->unsolicited};
  }
  return transfer;
}

Status Engine::transfer(const Step& step) {
  const Flight& flight = *step.flight;
  const Request& request = flight.request;
  char* local = local_memory(*flight.queue_pair, request.scatter.parts[0],
                             request.is_write() ? 0 : IBV_ACCESS_LOCAL_WRITE);
  if (local == nullptr) return Status::kBadLocalKey;
  return request.link->transfer(request.to, transfer_of(flight),
                                {step.offset, {local + step.offset, step.bytes}});
}

void Engine::complete(const Flight& flight, int64_t now_ns) {
  const Request& request = flight.request;
  if (flight.status != Status::kOk && !request.is_send()) {
    host_.stats.add(request.is_write() ? Stats::kFailedWrites : Stats::kFailedReads, 1);
  }
  if (request.is_write()) plan_straggler(flight, now_ns);
  const ibv_qp& base = flight.queue_pair->qp_base;
  CompletionQueue::of(base.send_cq)
      .push({.queue_pair = flight.queue_pair,
             .id = request.id,
             .status = flight.status,
             .opcode = request.is_write() ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
             .queue_pair_number = base.qp_num});
}

char* Engine::local_memory(const QueuePair& queue_pair, const ibv_sge& part,
                           uint32_t access) const {
  const uint64_t address = host_.segment.translate(KeyKind::kLocal, part.lkey, queue_pair.domain(),
                                                   access, part.addr, part.length);
  return reinterpret_cast<char*>(address);
}

}  // namespace stele::fake_efa
