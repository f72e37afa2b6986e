// How many of the process's clients are in MONITOR. While any is, the servers are told who sent
// each command, and of those that the proxy answers itself. Any thread may use it.
#pragma once

#include <atomic>
#include <cstddef>

namespace stele::proxy {

class MonitorCount {
 public:
  // One client, for as long as it lives.
  class Member {
   public:
    explicit Member(MonitorCount& monitors) : count_(monitors.count_) { ++count_; }
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() { --count_; }

   private:
    std::atomic<size_t>& count_;
  };

  bool any() const { return count_.load(std::memory_order_relaxed) > 0; }

 private:
  std::atomic<size_t> count_ = 0;
};

}  // namespace stele::proxy
