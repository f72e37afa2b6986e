// What a server and one reader share, beside libfabric's own queues, to make `shm` safe and quiet.
//
// The provider copies straight from the server's memory, but it also leaves a notice of each read
// in the server's queue, under a spinlock, and has no way to wake the server. So:
//   - The two sides take turns through the gate, which is only ever tried, never waited for. A side
//     that is killed or stopped inside stalls its own link and nothing else.
//   - The reader rings a bell when notices pile up. The server sleeps until then.
//   - The server holds a lock on the gate's file, which ends with it. libfabric 2.x turns reads
//     from a dead server away for ever, as if its queue were full.
//
// All of a link's files are in /dev/shm under one random id. They are unlinked as soon as both
// sides have them open, so that a killed process leaves nothing behind.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "rdma/system.h"

namespace stele::rdma::ofi {

class ShmGate {
 public:
  enum class Side { kServer, kReader };

  // The server creates the files, and the reader opens them. Throws Error.
  ShmGate(uint64_t id, Side side);
  ShmGate(const ShmGate&) = delete;
  ShmGate& operator=(const ShmGate&) = delete;
  ~ShmGate() { unlink_files(); }

  // The name to give that side's libfabric endpoint, and whether its file is there.
  std::string endpoint_name(Side side) const;
  bool endpoint_exists(Side side) const;
  void unlink_files();
  // Only for the reader. One system call.
  bool server_is_gone() const;

  bool try_enter() { return shared_->entered.exchange(1, std::memory_order_acquire) == 0; }
  void leave() { shared_->entered.store(0, std::memory_order_release); }

  // Reads posted since the server last emptied its queue. Only for the side that has entered.
  uint32_t& notices() { return shared_->notices; }

  // One system call at most between two answers.
  void ring();
  bool answer();  // false if nobody rang
  int bell_fd() const { return bell_.get(); }

 private:
  struct Shared {
    std::atomic<uint32_t> entered;
    std::atomic<uint32_t> rung;
    uint32_t notices;
  };

  std::string prefix_;
  Fd file_;
  Mapping mapping_;
  Shared* shared_ = nullptr;
  Fd bell_;
  bool unlinked_ = false;
};

}  // namespace stele::rdma::ofi
