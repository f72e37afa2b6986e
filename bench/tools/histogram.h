// Latencies in a fixed amount of memory, to one part in 512.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

namespace stele::bench {

class Histogram {
 public:
  void add(uint64_t ns) {
    const auto shift = static_cast<uint64_t>(std::bit_width(ns / kSteps));
    ++counts_[shift * kSteps + (ns >> shift)];
    ++total_;
  }

  // The least latency that `share` of the samples do not exceed; zero if there are none.
  double quantile_us(double share) const {
    const auto wanted = static_cast<uint64_t>(std::ceil(share * static_cast<double>(total_)));
    uint64_t bucket = 0;
    for (uint64_t seen = counts_[0]; seen < wanted; seen += counts_[bucket]) ++bucket;
    return static_cast<double>((bucket % kSteps) << (bucket / kSteps)) / 1e3;
  }

 private:
  static constexpr uint64_t kSteps = 1024;

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(64 * kSteps);
  uint64_t total_ = 0;
};

}  // namespace stele::bench
