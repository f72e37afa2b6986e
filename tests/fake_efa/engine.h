// The working part of the device: it decides each request's fate, carries it out when it is due,
// delivers mail, and writes completions.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>

#include "tests/fake_efa/host_state.h"
#include "tests/fake_efa/objects.h"

namespace stele::fake_efa {

// Work that is due is done by whichever comes first: a doorbell, a poll, or the device's thread. So
// a late read lands in its buffer whether or not anyone polls. Callers hold HostState::mutex.
class Engine {
 public:
  explicit Engine(HostState& host) : host_(host) {}

  // Starts the thread and lets peers read this process. May be repeated.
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
  };

  // Moves one range of a flight's bytes or, if `fault` is set, fails the flight instead.
  struct Step {
    std::shared_ptr<Flight> flight;
    uint32_t offset;
    uint32_t bytes;
    Status fault;
  };

  [[noreturn]] void serve();
  void plan(const std::shared_ptr<Flight>& flight, int64_t now_ns);
  void plan_read(const std::shared_ptr<Flight>& flight, int64_t now_ns);
  void schedule(int64_t due_ns, Step step);
  void run_until(int64_t now_ns);
  Status carry_out(const Step& step);
  Status transfer(const Step& step);
  Status send(Flight& flight);
  void deliver_mail();
  bool deliver(const Mail& mail);
  char* local_memory(const QueuePair& queue_pair, const ibv_sge& part, uint32_t access) const;

  HostState& host_;
  std::multimap<int64_t, Step> steps_;  // by due time
  int64_t thread_wakes_ns_ = 0;
  bool started_ = false;
  bool mail_waiting_ = false;
};

}  // namespace stele::fake_efa
