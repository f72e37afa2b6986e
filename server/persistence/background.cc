#include "server/persistence/background.h"

#include <pthread.h>

namespace stele::server {

BackgroundThread::~BackgroundThread() {
  if (!thread_.joinable()) return;
  post([this] { ending_ = true; });
  thread_.join();
}

void BackgroundThread::post(std::function<void()> task) {
  if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  wakeup_.notify_one();
}

void BackgroundThread::run() {
  pthread_setname_np(pthread_self(), "stele-snapshot");
  // So that waking it never takes the core from the event loop, or from a client.
  const sched_param none{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
  while (!ending_) {
    std::unique_lock lock(mutex_);
    wakeup_.wait(lock, [this] { return !tasks_.empty(); });
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace stele::server
