// Gathers the sample of one-sided reads that goes to the server with each renewal, so that its
// eviction knows what is in use. Each key is reported once a round, or the hottest would fill every
// sample. No I/O, and no allocation after construction.
#pragma once

#include <string_view>
#include <utility>

#include "common/protocol/messages.h"
#include "proxy/reader/descriptor_cache.h"

namespace stele::proxy {

class HitReporter {
 public:
  void note_hit(CachedDescriptor& descriptor, std::string_view key) {
    if (descriptor.reported == round_ || full_) return;
    full_ = !sample_.add(descriptor.db, key);
    if (!full_) descriptor.reported = round_;
  }

  std::string_view sample() const { return sample_.bytes(); }

  // A round goes on while its samples overflow.
  void next_sample() {
    sample_.clear();
    if (std::exchange(full_, false) && ++samples_in_round_ < kMaxSamplesInRound) return;
    samples_in_round_ = 0;
    ++round_;
  }

 private:
  static constexpr int kMaxSamplesInRound = 4;

  protocol::HitSample sample_;
  bool full_ = false;
  uint8_t round_ = 1;
  int samples_in_round_ = 0;
};

}  // namespace stele::proxy
