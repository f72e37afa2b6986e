// Work that must stay off the event loop: disk I/O, compression and parsing.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "common/net/loop.h"

namespace stele::server {

// Runs tasks in order, on a thread that it starts for the first. Those who post bound the queue.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  // Waits for what has been posted.
  ~BackgroundThread();

  void post(std::function<void()> task);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::deque<std::function<void()>> tasks_;
  bool ending_ = false;
  std::thread thread_;
};

// A State that lives on the background thread, and the loop's handle on it. Jobs run in order, and
// after one has thrown no more do. Destroying the handle drops the jobs that have not begun, and no
// callback runs afterwards; the State is destroyed on its own thread.
template <typename State>
class Background {
 public:
  using Failed = std::function<void(const std::string& why)>;

  // The loop must outlive the thread, and the thread this.
  Background(net::Loop& loop, BackgroundThread& thread, std::unique_ptr<State> state, Failed failed)
      : loop_(loop), thread_(thread) {
    shared_->state = std::move(state);
    shared_->failed = std::move(failed);
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() {
    shared_->dropped = true;
    thread_.post([shared = shared_] { shared->state.reset(); });
  }

  // `done` runs on the loop, unless the job throws.
  void run(std::function<void(State&)> job, std::function<void()> done) {
    thread_.post(
        [&loop = loop_, shared = shared_, job = std::move(job), done = std::move(done)]() mutable {
          if (shared->dropped || !shared->state) return;
          try {
            job(*shared->state);
          } catch (const std::exception& error) {
            done = [shared, why = std::string(error.what())] { shared->failed(why); };
            shared->state.reset();
          }
          loop.post([shared, done = std::move(done)] {
            if (!shared->dropped) done();
          });
        });
  }

 private:
  struct Both {
    std::unique_ptr<State> state;
    Failed failed;
    std::atomic<bool> dropped = false;
  };

  net::Loop& loop_;
  BackgroundThread& thread_;
  std::shared_ptr<Both> shared_ = std::make_shared<Both>();
};

}  // namespace stele::server
