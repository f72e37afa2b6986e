// One thread's counters. INFO adds them up over the threads.
#pragma once

#include <cstdint>
#include <vector>

#include "common/commands/table.h"
#include "proxy/reader/fallback.h"

namespace stele::proxy {

struct Stats {
  void add(const Stats& other) {
    one_sided_gets += other.one_sided_gets;
    near_cache_gets += other.near_cache_gets;
    for (size_t i = 0; i < fallbacks.keys.size(); ++i) fallbacks.keys[i] += other.fallbacks.keys[i];
    hits += other.hits;
    misses += other.misses;
    for (size_t i = 0; i < calls.size(); ++i) calls[i] += other.calls[i];
    connections += other.connections;
    rejected_connections += other.rejected_connections;
    evicted_clients += other.evicted_clients;
    input_bytes += other.input_bytes;
    output_bytes += other.output_bytes;
  }

  uint64_t one_sided_gets = 0;
  uint64_t near_cache_gets = 0;
  FallbackCounts fallbacks;

  // What to add to the servers' own counts so that they show what the clients did.
  int64_t hits = 0;
  int64_t misses = 0;
  std::vector<int64_t> calls = std::vector<int64_t>(commands::all_commands().size());

  uint64_t connections = 0;
  uint64_t rejected_connections = 0;
  uint64_t evicted_clients = 0;
  uint64_t input_bytes = 0;
  uint64_t output_bytes = 0;
};

}  // namespace stele::proxy
