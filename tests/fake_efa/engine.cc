#include "tests/fake_efa/engine.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <thread>
#include <utility>

namespace stele::fake_efa {
namespace {

constexpr uint32_t kMaxPieces = 4;
constexpr int64_t kIdleSleepNs = 3'600'000'000'000;

int64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// SplitMix64, reduced to [0, bound). Each queue pair has its own sequence.
uint64_t draw_below(QueuePair& queue_pair, uint64_t bound) {
  uint64_t mixed = queue_pair.random_state += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return (mixed ^ (mixed >> 31)) % bound;
}

bool draw_chance(QueuePair& queue_pair, double probability) {
  constexpr uint64_t kScale = uint64_t{1} << 53;
  return static_cast<double>(draw_below(queue_pair, kScale)) < probability * kScale;
}

bool is_send(const Request& request) {
  return request.opcode == IBV_WR_SEND || request.opcode == IBV_WR_SEND_WITH_IMM;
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
    run();
    const int64_t now_ns = monotonic_ns();
    thread_wakes_ns_ = steps_.empty() ? now_ns + kIdleSleepNs : steps_.begin()->first;
    const int64_t sleep_ns = std::max<int64_t>(thread_wakes_ns_ - now_ns, 0);
    lock.unlock();
    host_.segment.wait(bell, sleep_ns);
  }
}

void Engine::ring_doorbell(QueuePair& queue_pair, std::span<Request> requests) {
  const int64_t now_ns = monotonic_ns();
  // As rdma-core does, a post above the device's limit rings once for each part.
  size_t parts_counted = 0;
  for (size_t position = 0; position < requests.size(); ++position) {
    Request& request = requests[position];
    if (request.opcode == IBV_WR_RDMA_READ) {
      const size_t parts = position / queue_pair.settings.max_batch + 1;
      if (std::exchange(parts_counted, parts) != parts) host_.stats.add(Stats::kDoorbells, 1);
      host_.stats.add(Stats::kReads, 1);
      host_.stats.add(Stats::kReadsOfDevice + queue_pair.device, 1);
      host_.stats.add(Stats::kReadBytes, static_cast<int64_t>(request.bytes()));
    }
    if (is_send(request)) host_.stats.add(Stats::kSends, 1);
    ++queue_pair.sends_held;
    plan(std::make_shared<Flight>(Flight{&queue_pair, std::move(request)}), now_ns);
  }

  run_until(now_ns);
  if (!steps_.empty() && steps_.begin()->first < thread_wakes_ns_) {
    thread_wakes_ns_ = steps_.begin()->first;
    host_.segment.ring();
  }
}

void Engine::run() {
  if (!steps_.empty()) run_until(monotonic_ns());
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
  if (request.bytes() > (is_send(request) ? kMaxSendBytes : settings.max_read_bytes)) {
    schedule(now_ns, {flight, 0, 0, Status::kBadLength});
  } else if (settings.blackhole || request.link->silent(request.to) ||
             (settings.stopped_is_silent && request.link->peer_stopped())) {
    const uint64_t wait_us = std::max(settings.give_up_ms * 1000, settings.delay_us);
    schedule(now_ns + static_cast<int64_t>(wait_us) * 1000, {flight, 0, 0, Status::kNeverAnswered});
  } else if (request.opcode == IBV_WR_RDMA_READ) {
    plan_read(flight, now_ns);
  } else {
    schedule(now_ns, {flight, 0, static_cast<uint32_t>(request.bytes()), Status::kOk});
  }
}

void Engine::plan_read(const std::shared_ptr<Flight>& flight, int64_t now_ns) {
  QueuePair& queue_pair = *flight->queue_pair;
  const Settings& settings = queue_pair.settings;
  const uint64_t delay_ns = draw_below(queue_pair, settings.delay_us * 1000 + 1);
  const auto draw_due_ns = [&] {
    if (!settings.seed) return now_ns + static_cast<int64_t>(delay_ns);
    // With no delay, times in the past shuffle the steps and still leave them all due at once.
    if (settings.delay_us == 0) return now_ns - static_cast<int64_t>(draw_below(queue_pair, 1024));
    return now_ns + static_cast<int64_t>(draw_below(queue_pair, delay_ns + 1));
  };

  const auto bytes = static_cast<uint32_t>(flight->request.bytes());
  uint64_t pieces = settings.seed ? 1 + draw_below(queue_pair, kMaxPieces) : 1;
  uint32_t offset = 0;
  do {
    const uint32_t left = bytes - offset;
    const bool last = --pieces == 0 || left < 2;
    const auto piece = last ? left : static_cast<uint32_t>(1 + draw_below(queue_pair, left - 1));
    schedule(draw_due_ns(), {flight, offset, piece, Status::kOk});
    offset += piece;
  } while (offset < bytes);

  // The fault strikes among the pieces, so a failed read may leave none, some or all of its bytes.
  if (draw_chance(queue_pair, settings.fail_rate)) {
    const Status fault = draw_chance(queue_pair, 0.5) ? Status::kReset : Status::kStoppedResponding;
    schedule(draw_due_ns(), {flight, 0, 0, fault});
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
    if (flight.status == Status::kOk) flight.status = carry_out(step);
    if (--flight.steps_left > 0) continue;

    const Request& request = flight.request;
    if (request.opcode == IBV_WR_RDMA_READ && flight.status != Status::kOk) {
      host_.stats.add(Stats::kFailedReads, 1);
    }
    const bool wrote = request.opcode != IBV_WR_RDMA_READ && !is_send(request);
    const ibv_qp& base = flight.queue_pair->qp_base;
    CompletionQueue::of(base.send_cq)
        .push({.queue_pair = flight.queue_pair,
               .id = request.id,
               .status = flight.status,
               .opcode = wrote ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
               .queue_pair_number = base.qp_num});
  }
}

Status Engine::carry_out(const Step& step) {
  Flight& flight = *step.flight;
  if (flight.queue_pair->qp_base.state != IBV_QPS_RTS) return Status::kFlushed;
  if (step.fault != Status::kOk) return step.fault;
  if (is_send(flight.request)) return send(flight);
  if (flight.request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) return Status::kUnsupported;
  return transfer(step);
}

Status Engine::transfer(const Step& step) {
  const Request& request = step.flight->request;
  const bool write = request.opcode == IBV_WR_RDMA_WRITE;
  const ibv_sge& part = request.scatter.parts[0];
  char* local = local_memory(*step.flight->queue_pair, part, write ? 0 : IBV_ACCESS_LOCAL_WRITE);
  if (local == nullptr) return Status::kBadLocalKey;
  return request.link->transfer(request.to, {.write = write,
                                             .remote_key = request.remote_key,
                                             .remote_address = request.remote_address,
                                             .bytes = part.length,
                                             .piece_offset = step.offset,
                                             .local_piece = {local + step.offset, step.bytes}});
}

char* Engine::local_memory(const QueuePair& queue_pair, const ibv_sge& part,
                           uint32_t access) const {
  const uint64_t address = host_.segment.translate(KeyKind::kLocal, part.lkey, queue_pair.domain(),
                                                   access, part.addr, part.length);
  return reinterpret_cast<char*>(address);
}

}  // namespace stele::fake_efa
