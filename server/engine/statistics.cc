#include "server/engine/statistics.h"

#include <algorithm>

#include "common/connection/words.h"

namespace stele::server {
namespace {

// Ticks also come early, for timeouts, and those must not shorten the window.
constexpr int64_t kMinSampleGapNs = 50'000'000;
constexpr size_t kMaxErrorCodeBytes = 30;

}  // namespace

void Rate::sample(int64_t now_ns, uint64_t total) {
  if (taken_ > 0 && now_ns - samples_.back().at_ns < kMinSampleGapNs) return;
  std::copy(samples_.begin() + 1, samples_.end(), samples_.begin());
  samples_.back() = {now_ns, total};
  taken_ = std::min(taken_ + 1, samples_.size());
}

double Rate::per_second() const {
  if (taken_ < 2) return 0;
  const Sample& first = samples_[samples_.size() - taken_];
  const Sample& last = samples_.back();
  return 1e9 * static_cast<double>(last.total - first.total) /
         static_cast<double>(last.at_ns - first.at_ns);
}

void Statistics::count_error(std::string_view text) {
  ++total_errors;
  const size_t space = text.find(' ');
  std::string code(space <= kMaxErrorCodeBytes ? text.substr(0, space) : "ERR");
  // It becomes part of an INFO field's name.
  std::replace_if(
      code.begin(), code.end(),
      [](char c) { return !connection::is_visible(c) || c == ':' || c == '#'; }, '_');
  if (errors.size() < kMaxErrorCodes || errors.contains(code)) ++errors[code];
}

void Statistics::sample(int64_t now_ns, size_t used_bytes) {
  peak_bytes = std::max(peak_bytes, used_bytes);
  command_rate.sample(now_ns, total_commands);
  input_rate.sample(now_ns, traffic.input_bytes);
  output_rate.sample(now_ns, traffic.output_bytes);
}

}  // namespace stele::server
