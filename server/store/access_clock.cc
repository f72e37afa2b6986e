#include "server/store/access_clock.h"

#include <algorithm>

namespace stele::server {
namespace {

// The field wraps after 49 days.
constexpr int64_t kAccessTickMs = 16;
constexpr uint32_t kAccessMask = (1U << protocol::kAccessBits) - 1;
// Far enough from that for the oldest keys not to seem new soon.
constexpr uint64_t kMaxRestoredIdleSeconds = uint64_t{40} * 24 * 3600;

// Under LFU the low byte is the count, and the rest is the minute of the last use.
constexpr uint32_t kMaxFrequency = 255;
// New keys start above zero, so that they get a chance to be used.
constexpr uint32_t kFirstFrequency = 5;

uint32_t access_tick(int64_t unix_ms) { return (unix_ms / kAccessTickMs) & kAccessMask; }
uint32_t access_minute(int64_t unix_ms) { return (unix_ms / 60'000) & (kAccessMask >> 8); }

}  // namespace

void AccessClock::start(Entry& entry, int64_t unix_ms) const {
  entry.set_access(is_lfu(config_.policy) ? access_minute(unix_ms) << 8 | kFirstFrequency
                                          : access_tick(unix_ms));
}

void AccessClock::touch(Entry& entry, int64_t unix_ms) {
  if (!is_lfu(config_.policy)) return entry.set_access(access_tick(unix_ms));
  uint32_t count = frequency(entry, unix_ms);
  const uint64_t above_first = std::max(count, kFirstFrequency) - kFirstFrequency;
  if (count < kMaxFrequency && random_.below(above_first * config_.lfu_log_factor + 1) == 0) {
    ++count;
  }
  entry.set_access(access_minute(unix_ms) << 8 | count);
}

void AccessClock::restore(Entry& entry, Usage usage, int64_t unix_ms) const {
  if (is_lfu(config_.policy)) {
    if (usage.frequency) entry.set_access(access_minute(unix_ms) << 8 | *usage.frequency);
  } else if (usage.idle_seconds) {
    const auto seconds =
        static_cast<int64_t>(std::min(*usage.idle_seconds, kMaxRestoredIdleSeconds));
    entry.set_access(access_tick(unix_ms - 1000 * seconds));
  }
}

int64_t AccessClock::used_at_ms(const Entry& entry, int64_t unix_ms) {
  const int64_t idle_ticks = (access_tick(unix_ms) - entry.access()) & kAccessMask;
  return (unix_ms / kAccessTickMs - idle_ticks) * kAccessTickMs;
}

uint32_t AccessClock::frequency(const Entry& entry, int64_t unix_ms) const {
  const uint32_t count = entry.access() & kMaxFrequency;
  if (config_.lfu_decay_minutes == 0) return count;
  const uint32_t minutes = (access_minute(unix_ms) - (entry.access() >> 8)) & (kAccessMask >> 8);
  return count -
         static_cast<uint32_t>(std::min<uint64_t>(count, minutes / config_.lfu_decay_minutes));
}

}  // namespace stele::server
