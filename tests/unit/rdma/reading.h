// Drives an Endpoint as a proxy does, and checks every byte that arrives.
#pragma once

#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "tests/unit/rdma/processes.h"

namespace stele::rdma::harness {

struct Wanted {
  Peer* peer;
  pid_t server;
  uint64_t offset;
  uint32_t bytes;
};

struct Tally {
  size_t right = 0;
  size_t wrong = 0;  // reported as good, with other bytes than the server's
  size_t failed = 0;
};

// One batch. It must fit the queue and the landing area.
class Batch {
 public:
  Batch(Endpoint& endpoint, std::vector<Wanted> wanted)
      : endpoint_(endpoint), wanted_(std::move(wanted)) {
    if (endpoint.limits().synchronous) own_landing_.resize(kTestArenaBytes);
    char* into = own_landing_.empty() ? endpoint.landing().data() : own_landing_.data();
    for (const Wanted& read : wanted_) {
      std::memset(into, 0, read.bytes);
      reads_.push_back({read.peer, read.offset, into, read.bytes, uint32_t(reads_.size())});
      into += read.bytes;
    }
  }

  // True once all of it is posted.
  bool post() {
    const size_t before = posted_;
    if (posted_ < reads_.size()) posted_ += endpoint_.post(std::span(reads_).subspan(posted_));
    for (size_t tag = before; tag < posted_ && !own_landing_.empty(); ++tag) judge(tag);
    return posted_ == reads_.size();
  }

  // Sleeps whenever the endpoint allows, so a lost wake-up shows as reads that never finish.
  Tally finish() {
    constexpr int kTimeoutMs = 30'000;
    const int64_t deadline_ns = monotonic_ns() + kTimeoutMs * kMillisecond;
    while (monotonic_ns() < deadline_ns) {
      post();
      std::array<Completion, 32> completions;
      const size_t count = endpoint_.poll(completions);
      for (const Completion& completion : std::span(completions).first(count)) {
        completion.ok ? judge(completion.tag) : void(++tally_.failed);
      }
      if (tally_.right + tally_.wrong + tally_.failed >= reads_.size()) break;
      if (count > 0) continue;
      pollfd readable{endpoint_.wait_fd(), POLLIN, 0};
      const bool may_sleep = posted_ == reads_.size() && endpoint_.prepare_wait();
      may_sleep ? poll(&readable, 1, kTimeoutMs) : sched_yield();
    }
    return tally_;
  }

 private:
  void judge(size_t tag) {
    const Wanted& read = wanted_.at(tag);
    bool same = true;
    for (uint32_t i = 0; i < read.bytes && same; ++i) {
      same = reads_[tag].into[i] == byte_at(read.server, read.offset + i);
    }
    ++(same ? tally_.right : tally_.wrong);
  }

  Endpoint& endpoint_;
  std::vector<Wanted> wanted_;
  std::vector<char> own_landing_;
  std::vector<Read> reads_;
  size_t posted_ = 0;
  Tally tally_;
};

inline bool reads_well(Endpoint& endpoint, Peer& peer, const Child& server) {
  return Batch(endpoint, {{&peer, server.pid(), 4093, 100}}).finish().right == 1;
}

}  // namespace stele::rdma::harness
