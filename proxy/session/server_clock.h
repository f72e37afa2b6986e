// Bounds on a server's wall clock, by which its records' deadlines are set. It was read once
// between a request and its reply, and has since run at a rate near this host's. No I/O and no
// clock.
#pragma once

#include <cstdint>

#include "common/base/time.h"
#include "common/protocol/messages.h"
#include "common/protocol/safeguards.h"

namespace stele::proxy {

class ServerClock {
 public:
  void set(int64_t unix_us, int64_t sent_ns, int64_t received_ns) {
    using protocol::Safeguard;
    unix_us_ = unix_us;
    sent_ns_ = enforced(Safeguard::kClockCountsFromRequest) ? sent_ns : received_ns;
    received_ns_ = received_ns;
    may_drift_ = enforced(Safeguard::kClockMayDrift);
  }

  // Both take a time of this host's that is not before the reply.
  int64_t earliest_ms(int64_t now_ns) const {
    const int64_t passed_ns = now_ns - received_ns_;
    return after(passed_ns - (may_drift_ ? passed_ns / protocol::kClockTolerance : 0));
  }
  int64_t latest_ms(int64_t now_ns) const {
    // The reading was rounded down.
    const int64_t passed_ns = now_ns - sent_ns_ + 2 * kMicrosecond;
    return after(passed_ns + (may_drift_ ? passed_ns / (protocol::kClockTolerance - 1) : 0));
  }

 private:
  int64_t after(int64_t passed_ns) const { return (unix_us_ + passed_ns / kMicrosecond) / 1000; }

  int64_t unix_us_ = 0;
  int64_t sent_ns_ = 0;
  int64_t received_ns_ = 0;
  bool may_drift_ = true;
};

}  // namespace stele::proxy
