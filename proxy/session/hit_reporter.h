// Gathers the sample of one-sided reads that goes to the server with each renewal, so that its
// eviction knows what is in use. Each key is reported once a round, or the hottest would fill every
// sample. No I/O, and no allocation after construction.
#pragma once

#include <string_view>

#include "common/protocol/messages.h"
#include "proxy/session/descriptor_cache.h"

namespace stele::proxy {

class HitReporter {
 public:
  void note_hit(CachedDescriptor& descriptor, std::string_view key) {
    if (descriptor.reported == round_ || full_) return;
    full_ = !sample_.add(descriptor.db, key);
    if (!full_) descriptor.reported = round_;
  }

  std::string_view sample() const { return sample_.bytes(); }
  // Whether it is enough to pay for a message of its own.
  bool worth_sending() const { return full_ || sample_.size() >= protocol::kMaxSampleKeys / 4; }

  void clear_sample() {
    sample_.clear();
    full_ = false;
  }
  // Before each regular renewal. A round goes on while its samples overflow.
  void tick() {
    if (full_ && ++ticks_in_round_ < kMaxTicksInRound) return;
    ticks_in_round_ = 0;
    round_ = round_ % kRounds + 1;
  }

 private:
  // Zero is that of a new descriptor.
  static constexpr uint8_t kRounds = 63;
  static constexpr int kMaxTicksInRound = 4;

  protocol::HitSample sample_;
  bool full_ = false;
  uint8_t round_ = 1;
  int ticks_in_round_ = 0;
};

}  // namespace stele::proxy
