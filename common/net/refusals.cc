#include "common/net/refusals.h"

#include <chrono>
#include <map>
#include <mutex>
#include <utility>

#include "common/base/log.h"

namespace stele::net {

void log_refused_client(const Address& peer, std::string_view cause) {
  using Clock = std::chrono::steady_clock;
  struct Tally {
    Clock::time_point quiet_until = Clock::time_point::min();
    uint64_t unlogged = 0;
  };
  static std::mutex mutex;
  static std::map<std::string, Tally> tallies;

  const std::lock_guard lock(mutex);
  Tally& tally = tallies[std::string(cause)];
  const Clock::time_point now = Clock::now();
  if (now < tally.quiet_until) {
    ++tally.unlogged;
    return;
  }
  const uint64_t unlogged = std::exchange(tally, {now + std::chrono::minutes(1)}).unlogged;
  log::warning(
      "closing {}: {}{}", peer.text(), cause,
      unlogged > 0 ? fmt::format(" (and {} more since the last such line)", unlogged) : "");
}

}  // namespace stele::net
