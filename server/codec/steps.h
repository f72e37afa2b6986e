// A coroutine that does its work a little at a time, and pauses at each `co_yield {}`. It does
// nothing before the first step. Whatever it was given by reference must outlive it.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace stele::server::rdb {

class [[nodiscard]] Steps {
 public:
  struct promise_type {
    Steps get_return_object() { return Steps(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always yield_value(std::suspend_always /*pause*/) { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };

  Steps(Steps&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Steps() {
    if (handle_) handle_.destroy();
  }

  // False if that was the last.
  bool step() const {
    handle_.resume();
    return !handle_.done();
  }
  void finish() const {
    while (step()) continue;
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Steps(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace stele::server::rdb
