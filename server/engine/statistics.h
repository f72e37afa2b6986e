// The counters behind INFO that are not the store's.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "common/commands/table.h"

namespace stele::server {

struct TrafficStats {
  uint64_t connections = 0;
  uint64_t rejected_connections = 0;
  uint64_t evicted_clients = 0;
  uint64_t input_bytes = 0;
  uint64_t output_bytes = 0;
};

// Counts durations by the power of two that they stay under.
struct Histogram {
  void add(int64_t duration_ns) {
    const auto steps = static_cast<uint64_t>(duration_ns) / kFirstBoundNs;
    ++counts[std::min<size_t>(std::bit_width(steps), counts.size() - 1)];
  }

  static constexpr uint64_t kFirstBoundNs = 1024;
  std::array<uint64_t, 21> counts{};
};

struct CommandStats {
  uint64_t calls = 0;
  uint64_t duration_ns = 0;
  uint64_t rejected = 0;  // refused before it ran
  uint64_t failed = 0;    // ran, and replied with an error
  Histogram latency;
};

// How fast a counter has grown over the last second or two.
class Rate {
 public:
  void sample(int64_t now_ns, uint64_t total);
  double per_second() const;

 private:
  struct Sample {
    int64_t at_ns;
    uint64_t total;
  };

  std::array<Sample, 16> samples_{};
  size_t taken_ = 0;
};

struct Statistics {
  // Scripts can make up error codes, so only this many are told apart.
  static constexpr size_t kMaxErrorCodes = 128;

  // `text` is an error reply, which starts with its code.
  void count_error(std::string_view text);
  void sample(int64_t now_ns, size_t used_bytes);

  TrafficStats traffic;
  uint64_t total_commands = 0;
  std::vector<CommandStats> commands = std::vector<CommandStats>(commands::all_commands().size());
  uint64_t total_errors = 0;
  std::map<std::string, uint64_t, std::less<>> errors;

  size_t peak_bytes = 0;
  Rate command_rate;
  Rate input_rate;
  Rate output_rate;
};

}  // namespace stele::server
