// Whoever sends requests through this folder and tunnel/, as far as those need to know: something
// to call when replies have come, or when a request that had to wait is worth another try.
#pragma once

#include <cstdint>

namespace stele::proxy {

class Waiter {
 public:
  // Goes on now. That may destroy the waiter and all that it owns, so it comes last, and never
  // from inside a call that any waiter has made.
  virtual void resume() = 0;
  // Goes on from the loop, after the delay. It replaces any earlier wake().
  virtual void wake(int64_t delay_ns) = 0;

 protected:
  ~Waiter() = default;
};

}  // namespace stele::proxy
