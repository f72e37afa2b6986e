#include "common/net/time_slice.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

#include "common/base/time.h"

namespace stele::net {
namespace {

// About one round of a few dozen clients.
constexpr uint64_t kSliceNs = 250 * kMicrosecond;
constexpr unsigned kEventsPerCheck = 24;

// struct sched_attr of sched_setattr(2), which glibc declares only from 2.41 on.
struct SchedulingAttributes {
  uint32_t size;
  uint32_t policy;
  uint64_t flags;
  int32_t nice;
  uint32_t priority;
  uint64_t runtime_ns;
  uint64_t deadline_ns;
  uint64_t period_ns;
};

}  // namespace

void shorten_time_slice() {
  SchedulingAttributes attributes{};
  // The operator's choice of another policy, or of a nice value, stays.
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  attributes.runtime_ns = kSliceNs;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void check_time_slice() {
  thread_local unsigned events = 0;
  if (++events % kEventsPerCheck != 0) return;
  // Reading this clock does the accounts. sched_yield() would also forfeit the rest of a turn.
  timespec ignored{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ignored);
}

}  // namespace stele::net
