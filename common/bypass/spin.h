// What both sides of a link need in order to wait without sleeping.
#pragma once

#include <sched.h>

#include <atomic>

#include "common/bypass/credit.h"

namespace stele::bypass {

// A spin in vain costs about as much CPU as three round trips through a socket.
using SpinCredit = Credit<Odds{.loss = 3, .min_pause = 16, .max_pause = 256}>;

inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Notes this thread's core in `own`, and returns whether the other side is on another.
inline bool on_different_cores(std::atomic<uint64_t>& own, const std::atomic<uint64_t>& other) {
  const uint64_t cpu = sched_getcpu() + 1;
  if (own.load(std::memory_order_relaxed) != cpu) own.store(cpu, std::memory_order_relaxed);
  const uint64_t others = other.load(std::memory_order_relaxed);
  return others != 0 && others != cpu;
}

}  // namespace stele::bypass
