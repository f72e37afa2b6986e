// The working part of the device: it decides each request's fate, carries it out when it is due,
// delivers mail and immediates, and writes completions.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "tests/fake_efa/host_state.h"
#include "tests/fake_efa/objects.h"

namespace stele::fake_efa {

// Work that is due is done by whichever comes first: a doorbell, a poll, or the device's thread. So
// a late read lands in its buffer whether or not anyone polls. Callers hold HostState::mutex.
class Engine {
 public:
  explicit Engine(HostState& host) : host_(host) {}

  // Starts the thread and lets peers reach this process. May be repeated.
  void start();

  void ring_doorbell(QueuePair& queue_pair, std::span<Request> requests);
  void run();

  // Tries again to deliver the mail that had found no receive buffer.
  void receives_posted();

  // Drops the requests of a queue pair that is being destroyed.
  void forget(const QueuePair& queue_pair);

 private:
  // A request from its doorbell to its completion. Its steps are bounded by the send queue's depth.
  struct Flight {
    QueuePair* queue_pair;
    Request request;
    Status status = Status::kOk;
    uint32_t steps_left = 0;
    uint32_t retries = 0;    // for want of a receive
    bool signalled = false;  // the peer has its immediate
  };

  // Moves one range of a flight's bytes, or gives its immediate or, if `fault` is set, fails it.
  struct Step {
    std::shared_ptr<Flight> flight;
    uint32_t offset = 0;
    uint32_t bytes = 0;
    Status fault = Status::kOk;
    bool signals = false;
  };

  // A copy of a write that is still on the wire after its completion. It outlives its queue pair.
  struct Straggler {
    std::shared_ptr<Link> link;
    Destination to;
    Transfer transfer;
    std::vector<char> bytes;
    bool signals;
    bool duplicate;  // of a write that succeeded
  };

  static Transfer transfer_of(const Flight& flight);

  [[noreturn]] void serve();
  int64_t next_due_ns() const;
  void count(const QueuePair& queue_pair, std::span<const Request> requests);
  void plan(const std::shared_ptr<Flight>& flight, int64_t now_ns);
  void plan_transfer(const std::shared_ptr<Flight>& flight, int64_t now_ns);
  void schedule(int64_t due_ns, Step step);
  void run_until(int64_t now_ns);
  Status carry_out(const Step& step, int64_t now_ns);
  Status transfer(const Step& step);
  void complete(const Flight& flight, int64_t now_ns);
  Status signal(const Step& step, int64_t now_ns);
  void plan_straggler(const Flight& flight, int64_t now_ns);
  void land_stragglers(int64_t now_ns);
  void complete_arrivals();
  Status send(Flight& flight);
  void deliver_mail();
  bool deliver(const Mail& mail);
  char* local_memory(const QueuePair& queue_pair, const ibv_sge& part, uint32_t access) const;

  HostState& host_;
  // By due time.
  std::multimap<int64_t, Step> steps_;
  std::multimap<int64_t, Straggler> stragglers_;
  uint64_t straggler_bytes_ = 0;
  int64_t thread_wakes_ns_ = 0;
  bool started_ = false;
  bool mail_waiting_ = false;
};

}  // namespace stele::fake_efa
