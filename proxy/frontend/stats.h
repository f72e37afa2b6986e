// One thread's counters. INFO adds them up over the threads.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "common/commands/table.h"

namespace stele::proxy {

// Why a key was read over RESP.
enum class Fallback : uint8_t {
  kNoFabric,
  kNoDescriptor,
  kLease,
  kGeneration,
  kStamp,
  kChecksum,
  kTtl,
  kReadError,
  kReadTimeout,
  kOrder,
  kNone,
};

inline constexpr std::array<std::string_view, static_cast<size_t>(Fallback::kNone)> kFallbackNames =
    {"no_fabric", "no_descriptor", "lease",      "generation",   "stamp",
     "checksum",  "ttl",           "read_error", "read_timeout", "order"};

struct Stats {
  void count_fallbacks(Fallback reason, size_t keys) {
    fallbacks[static_cast<size_t>(reason)] += keys;
  }

  void add(const Stats& other) {
    one_sided_gets += other.one_sided_gets;
    near_cache_gets += other.near_cache_gets;
    for (size_t i = 0; i < fallbacks.size(); ++i) fallbacks[i] += other.fallbacks[i];
    hits += other.hits;
    misses += other.misses;
    for (size_t i = 0; i < calls.size(); ++i) calls[i] += other.calls[i];
    connections += other.connections;
    rejected_connections += other.rejected_connections;
    input_bytes += other.input_bytes;
    output_bytes += other.output_bytes;
  }

  uint64_t one_sided_gets = 0;
  uint64_t near_cache_gets = 0;
  std::array<uint64_t, kFallbackNames.size()> fallbacks{};

  // What to add to the servers' own counts so that they show what the clients did. A server counts
  // each fetched key as a GET, even if it was part of an MGET or is then thrown away.
  int64_t hits = 0;
  int64_t misses = 0;
  std::vector<int64_t> calls = std::vector<int64_t>(commands::all_commands().size());

  uint64_t connections = 0;
  uint64_t rejected_connections = 0;
  uint64_t input_bytes = 0;
  uint64_t output_bytes = 0;
};

}  // namespace stele::proxy
