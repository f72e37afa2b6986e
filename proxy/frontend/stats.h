// One thread's counters. INFO adds them up over the threads.
#pragma once

#include <cstdint>
#include <vector>

#include "common/commands/table.h"
#include "proxy/forward/read_stats.h"

namespace stele::proxy {

struct Stats {
  void add(const Stats& other) {
    reads.add(other.reads);
    hits += other.hits;
    misses += other.misses;
    for (size_t i = 0; i < calls.size(); ++i) calls[i] += other.calls[i];
    connections += other.connections;
    rejected_connections += other.rejected_connections;
    evicted_clients += other.evicted_clients;
    input_bytes += other.input_bytes;
    output_bytes += other.output_bytes;
  }

  ReadStats reads;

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
