#pragma once

#include <sys/types.h>

#include <functional>

namespace stele::socket_calls {

// Owns a child process, and kills it unless it has been waited for.
class Child {
 public:
  explicit Child(pid_t pid);
  // Forks. The child runs `body` under a deadline of its own, and exits with 0.
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void expect_success();
  // Returns once the child has stopped.
  void stop() const;
  void resume() const;

 private:
  pid_t pid_;
};

}  // namespace stele::socket_calls
