// Runs tasks one at a time, and switches between them by a seed wherever they touch what they
// share.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <utility>
#include <vector>

namespace stele::bypass {

class Scheduler {
 public:
  explicit Scheduler(uint64_t seed) : random_(seed) { current = this; }
  Scheduler(const Scheduler&) = delete;
  ~Scheduler() { current = nullptr; }

  void add(std::function<void()> body) {
    Task& task = *tasks_.emplace_back(new Task);
    task.body = std::move(body);
    getcontext(&task.context);
    task.context.uc_stack = {.ss_sp = task.stack, .ss_size = sizeof task.stack};
    task.context.uc_link = &home_;
    makecontext(&task.context, enter, 0);
  }

  // Until all have returned.
  void run() {
    while (!tasks_.empty()) {
      const size_t index = below(tasks_.size());
      running_ = tasks_[index].get();
      if (running_->stalled_turns > 0 && --running_->stalled_turns > 0) continue;
      // Some stalls are long enough for whole exchanges in the middle of this task's call.
      running_->stalled_turns = below(10) == 0 ? below(40) : 0;
      steps_left_ = 1 + below(below(8) == 0 ? 60 : 4);
      swapcontext(&home_, &running_->context);
      if (running_->done) tasks_.erase(tasks_.begin() + static_cast<ptrdiff_t>(index));
    }
    running_ = nullptr;
  }

  static void step() {
    Scheduler& self = *current;
    if (self.running_ != nullptr && --self.steps_left_ == 0) {
      swapcontext(&self.running_->context, &self.home_);
    }
  }

  size_t below(size_t bound) { return random_() % bound; }

 private:
  struct Task {
    std::function<void()> body;
    bool done = false;
    size_t stalled_turns = 0;
    ucontext_t context;
    char stack[64 << 10];
  };

  static void enter() {
    Task& task = *current->running_;
    task.body();
    task.done = true;
  }

  static inline Scheduler* current = nullptr;
  std::mt19937_64 random_;
  std::vector<std::unique_ptr<Task>> tasks_;
  ucontext_t home_;
  Task* running_ = nullptr;
  size_t steps_left_ = 0;
};

// An atomic word before and after each use of which another task may run.
class ScheduledWord {
 public:
  uint64_t load() const {
    return stepped([&] { return value_; });
  }
  void store(uint64_t value, std::memory_order = {}) { exchange(value); }
  uint64_t exchange(uint64_t value) {
    return stepped([&] { return std::exchange(value_, value); });
  }
  uint64_t fetch_add(uint64_t term) {
    return stepped([&] { return std::exchange(value_, value_ + term); });
  }
  uint64_t fetch_or(uint64_t bits) {
    return stepped([&] { return std::exchange(value_, value_ | bits); });
  }
  uint64_t fetch_and(uint64_t bits) {
    return stepped([&] { return std::exchange(value_, value_ & bits); });
  }
  bool compare_exchange_strong(uint64_t& expected, uint64_t desired) {
    return stepped([&] {
             const bool same = std::exchange(expected, value_) == value_;
             if (same) value_ = desired;
             return same;
           }) != 0;
  }

  uint64_t peek() const { return value_; }

 private:
  template <typename Operation>
  static uint64_t stepped(Operation operation) {
    Scheduler::step();
    const uint64_t result = operation();
    Scheduler::step();
    return result;
  }

  uint64_t value_ = 0;
};

}  // namespace stele::bypass
