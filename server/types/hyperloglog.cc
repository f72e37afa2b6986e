#include "server/types/hyperloglog.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstring>
#include <limits>

namespace stele::server::hll {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kFormAt = 4;
constexpr size_t kEstimateAt = 8;
constexpr char kDenseForm = 0;
constexpr char kSparseForm = 1;
constexpr uint64_t kStaleBit = uint64_t{1} << 63;

constexpr int kIndexBits = 14;
constexpr int kRankBits = 64 - kIndexBits;
constexpr int kRegisterBits = 6;
constexpr uint32_t kRegisterMask = (1 << kRegisterBits) - 1;
// The dense form is handled in groups, so that no register is split.
constexpr size_t kGroupBytes = 3;
constexpr size_t kGroupRegisters = 4;
constexpr size_t kDenseBytes = kHeaderBytes + kRegisters / kGroupRegisters * kGroupBytes;

constexpr uint8_t kValueRunTag = 0x80;
constexpr uint8_t kLongRunTag = 0x40;
constexpr uint8_t kMaxSparseValue = 32;
constexpr size_t kMaxValueRun = 4;
constexpr size_t kMaxShortRun = 64;

// How many registers have each value.
using Histogram = std::array<uint32_t, kRegisterMask + 1>;

uint64_t load_word(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Austin Appleby's MurmurHash64A, with the seed that the format prescribes.
uint64_t murmur_hash(std::string_view bytes) {
  constexpr uint64_t kSeed = 0xadc83b19;
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t word) { return word ^ word >> 47; };
  uint64_t hash = kSeed ^ bytes.size() * kFactor;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    hash = (hash ^ fold(load_word(bytes.data()) * kFactor) * kFactor) * kFactor;
  }
  if (!bytes.empty()) {
    uint64_t tail = 0;
    for (size_t i = bytes.size(); i-- > 0;) tail = tail << 8 | static_cast<uint8_t>(bytes[i]);
    hash = (hash ^ tail) * kFactor;
  }
  return fold(fold(hash) * kFactor);
}

size_t group_at(size_t index) { return kHeaderBytes + index / kGroupRegisters * kGroupBytes; }
size_t shift_in_group(size_t index) { return index % kGroupRegisters * kRegisterBits; }

// It reads the byte before the group too, which is always there, to need only one load.
uint32_t load_group(std::string_view sketch, size_t index) {
  uint32_t word = 0;
  std::memcpy(&word, sketch.data() + group_at(index) - 1, sizeof word);
  return word >> 8;
}

void store_group(std::string& sketch, size_t index, uint32_t group) {
  std::memcpy(sketch.data() + group_at(index), &group, kGroupBytes);
}

uint8_t register_in_group(uint32_t group, size_t index) {
  return group >> shift_in_group(index) & kRegisterMask;
}

void set_dense_register(std::string& sketch, Observation observation) {
  const size_t shift = shift_in_group(observation.index);
  const uint32_t others = load_group(sketch, observation.index) & ~(kRegisterMask << shift);
  store_group(sketch, observation.index, others | uint32_t{observation.value} << shift);
}

struct Run {
  uint8_t value;
  size_t length;
  size_t bytes;  // that it is written in
};

// A second byte that is cut off counts as zero, as it does in Redis.
Run run_at(std::string_view sketch, size_t at) {
  const auto byte = static_cast<uint8_t>(sketch[at]);
  if ((byte & kValueRunTag) != 0) {
    return {static_cast<uint8_t>(byte / kMaxValueRun % kMaxSparseValue + 1),
            byte % kMaxValueRun + 1, 1};
  }
  const size_t low_bits = byte % kMaxShortRun;
  if ((byte & kLongRunTag) == 0) return {0, low_bits + 1, 1};
  const uint8_t second = at + 1 < sketch.size() ? sketch[at + 1] : 0;
  return {0, (low_bits << 8 | second) + 1, 2};
}

char value_run(uint8_t value, size_t length) {
  return static_cast<char>(kValueRunTag | (value - 1) * kMaxValueRun | (length - 1));
}

void append_run(std::string& runs, uint8_t value, size_t length) {
  if (length == 0) return;
  if (value != 0) return runs.push_back(value_run(value, length));
  if (length > kMaxShortRun) runs.push_back(static_cast<char>(kLongRunTag | (length - 1) >> 8));
  runs.push_back(static_cast<char>(length - 1));
}

// The registers that eight bytes cover, or nothing if any of them could start a two-byte run.
std::optional<size_t> length_of_eight_runs(uint64_t word) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  constexpr uint64_t kEachPair = 0x0001000100010001;
  const uint64_t value_runs = word >> 7 & kEachByte;
  if ((word >> 6 & kEachByte & ~value_runs) != 0) return std::nullopt;
  const uint64_t lengths = word & (0x3f * kEachByte - 0x3c * value_runs);
  const uint64_t pairs = (lengths + (lengths >> 8)) & 0xff * kEachPair;
  return (pairs * kEachPair >> 48) + 8;
}

Probe probe_sparse(std::string_view sketch, Observation observation) {
  size_t at = kHeaderBytes;
  size_t previous_at = at;
  size_t first_index = 0;
  while (at < sketch.size()) {
    const auto skipped =
        at + 8 <= sketch.size() ? length_of_eight_runs(load_word(&sketch[at])) : std::nullopt;
    if (skipped && first_index + *skipped <= observation.index) {
      first_index += *skipped;
      at += 8;
      previous_at = at - 1;
      continue;
    }
    for (const size_t end = std::min(at + 8, sketch.size()); at < end;) {
      const Run run = run_at(sketch, at);
      if (observation.index < first_index + run.length) {
        const auto effect = at + run.bytes > sketch.size()  ? Probe::Effect::kCorrupt
                            : run.value < observation.value ? Probe::Effect::kRaises
                                                            : Probe::Effect::kNone;
        return {observation, effect, at, previous_at, first_index};
      }
      first_index += run.length;
      previous_at = at;
      at += run.bytes;
    }
  }
  return {observation, Probe::Effect::kCorrupt};
}

// Redis takes five steps from the run before a change, so some runs that could be one stay apart.
void join_runs(std::string& sketch, size_t at) {
  for (int steps = 5; steps > 0 && at + 1 < sketch.size(); --steps) {
    const Run run = run_at(sketch, at);
    const Run next = run.value != 0 ? run_at(sketch, at + 1) : Run{};
    if (run.value != 0 && run.value == next.value && run.length + next.length <= kMaxValueRun) {
      sketch.replace(at, 2, 1, value_run(run.value, run.length + next.length));
    } else {
      at += run.bytes;
    }
  }
}

// False if the change does not suit the sparse form.
bool raise_sparse(std::string& sketch, const Probe& probe, size_t max_bytes) {
  const auto [index, value] = probe.observation;
  if (value > kMaxSparseValue) return false;
  const Run old = run_at(sketch, probe.run_at);
  const size_t before = index - probe.first_index;
  std::string runs;
  append_run(runs, old.value, before);
  append_run(runs, value, 1);
  append_run(runs, old.value, old.length - before - 1);
  if (runs.size() > old.bytes && sketch.size() + runs.size() - old.bytes > max_bytes) return false;
  sketch.replace(probe.run_at, old.bytes, runs);
  join_runs(sketch, probe.previous_at);
  return true;
}

// Calls `visit(first index, length, value)` for runs that cover the registers in order. False if
// the sketch is corrupt.
template <typename Visit>
bool for_each_run(std::string_view sketch, Visit visit) {
  if (is_dense(sketch)) {
    for (size_t first = 0; first < kRegisters; first += kGroupRegisters) {
      const uint32_t group = load_group(sketch, first);
#pragma GCC unroll 4
      for (size_t i = 0; i < kGroupRegisters; ++i) visit(first + i, 1, register_in_group(group, i));
    }
    return true;
  }
  size_t first = 0;
  for (size_t at = kHeaderBytes; at < sketch.size();) {
    const Run run = run_at(sketch, at);
    if (first + run.length > kRegisters) return false;
    visit(first, run.length, run.value);
    first += run.length;
    at += run.bytes;
  }
  return first == kRegisters;
}

// These three are from Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
// sketches" (2017). Each series is summed until it stops changing.
double sigma(double x) {
  if (x == 1) return std::numeric_limits<double>::infinity();
  double sum = x;
  for (double weight = 1;; weight *= 2) {
    x *= x;
    const double next = sum + x * weight;
    if (next == sum) return sum;
    sum = next;
  }
}

double tau(double x) {
  if (x == 0 || x == 1) return 0;
  double sum = 1 - x;
  for (double weight = 0.5;; weight /= 2) {
    x = std::sqrt(x);
    const double next = sum - (1 - x) * (1 - x) * weight;
    if (next == sum) return sum / 3;
    sum = next;
  }
}

uint64_t estimate_from(const Histogram& histogram) {
  constexpr double kAlpha = 0.721347520444481703680;  // 1 / (2 ln 2)
  constexpr double kCount = kRegisters;
  double sum = kCount * tau((kCount - histogram[kRankBits + 1]) / kCount);
  for (int value = kRankBits; value > 0; --value) sum = (sum + histogram[value]) / 2;
  sum += kCount * sigma(histogram[0] / kCount);
  // Only made-up registers come near the limit.
  return static_cast<uint64_t>(std::min(std::round(kAlpha * kCount * kCount / sum), 0x1p63));
}

}  // namespace

Observation Observation::of(std::string_view element) {
  const uint64_t hash = murmur_hash(element);
  const int zeros = std::min(std::countr_zero(hash >> kIndexBits), kRankBits);
  return {static_cast<uint32_t>(hash % kRegisters), static_cast<uint8_t>(zeros + 1)};
}

bool well_formed(std::string_view header, size_t bytes) {
  return bytes >= kHeaderBytes && header.starts_with("HYLL") &&
         (header[kFormAt] == kSparseForm || (is_dense(header) && bytes == kDenseBytes));
}

bool is_dense(std::string_view sketch) { return sketch[kFormAt] == kDenseForm; }

std::string_view empty_sketch() {
  return {"HYLL\1\0\0\0\0\0\0\0\0\0\0\0\x7f\xff", kHeaderBytes + 2};
}

Probe probe(std::string_view sketch, Observation observation) {
  if (!is_dense(sketch)) return probe_sparse(sketch, observation);
  const uint8_t held = register_in_group(load_group(sketch, observation.index), observation.index);
  return {observation, held < observation.value ? Probe::Effect::kRaises : Probe::Effect::kNone};
}

bool raise(std::string& sketch, const Probe& probe, size_t max_sparse_bytes) {
  assert(probe.effect == Probe::Effect::kRaises);
  if (is_dense(sketch)) {
    set_dense_register(sketch, probe.observation);
  } else if (!raise_sparse(sketch, probe, max_sparse_bytes)) {
    Registers registers{};
    if (!merge_into(registers, sketch)) return false;
    registers[probe.observation.index] = probe.observation.value;
    assign_dense(sketch, registers);
  }
  forget_estimate(sketch);
  return true;
}

bool merge_into(Registers& registers, std::string_view sketch) {
  return for_each_run(sketch, [&](size_t first, size_t length, uint8_t value) {
    if (value == 0 && length > 1) return;
    for (size_t i = first; i < first + length; ++i) registers[i] = std::max(registers[i], value);
  });
}

void assign_dense(std::string& sketch, const Registers& registers) {
  sketch.resize(kDenseBytes);
  sketch.shrink_to_fit();
  sketch[kFormAt] = kDenseForm;
  for (size_t first = 0; first < kRegisters; first += kGroupRegisters) {
    uint32_t group = 0;
    for (size_t i = 0; i < kGroupRegisters; ++i) {
      group |= uint32_t{registers[first + i]} << shift_in_group(i);
    }
    store_group(sketch, first, group);
  }
  forget_estimate(sketch);
}

void assign_sparse(std::string& sketch, const Registers& registers, size_t max_sparse_bytes) {
  assert(!is_dense(sketch));
  for (uint32_t index = 0; index < kRegisters; ++index) {
    if (registers[index] == 0) continue;
    const Probe found = probe_sparse(sketch, {index, registers[index]});
    if (found.effect == Probe::Effect::kNone) continue;
    if (found.effect == Probe::Effect::kCorrupt || !raise_sparse(sketch, found, max_sparse_bytes)) {
      return assign_dense(sketch, registers);
    }
  }
  forget_estimate(sketch);
}

std::optional<uint64_t> estimate(std::string_view sketch) {
  Histogram histogram{};
  const auto tally = [&](size_t, size_t length, uint8_t value) { histogram[value] += length; };
  return for_each_run(sketch, tally) ? std::optional(estimate_from(histogram)) : std::nullopt;
}

uint64_t estimate(const Registers& registers) {
  Histogram histogram{};
  // Adding to one counter again and again is slow, and small sketches are nearly all zeros.
  for (size_t first = 0; first < kRegisters; first += 8) {
    if (load_word(reinterpret_cast<const char*>(&registers[first])) == 0) {
      histogram[0] += 8;
    } else {
      for (size_t i = first; i < first + 8; ++i) ++histogram[registers[i]];
    }
  }
  return estimate_from(histogram);
}

std::optional<uint64_t> cached_estimate(std::string_view sketch) {
  const uint64_t word = load_word(&sketch[kEstimateAt]);
  return (word & kStaleBit) == 0 ? std::optional(word) : std::nullopt;
}

void cache_estimate(std::string& sketch, uint64_t estimate) {
  std::memcpy(&sketch[kEstimateAt], &estimate, sizeof estimate);
}

void forget_estimate(std::string& sketch) {
  cache_estimate(sketch, load_word(&sketch[kEstimateAt]) | kStaleBit);
}

}  // namespace stele::server::hll
