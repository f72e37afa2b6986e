// LATENCY. Commands' durations are counted, but there is no monitor of events, so the other
// subcommands answer as Redis does with its own turned off.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "server/commands/admin/introspection.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// Redis reports a power of two as the highest value that its histogram cannot tell from it.
int64_t histogram_bound_us(size_t bucket) {
  const uint64_t bound_ns = Histogram::kFirstBoundNs << bucket;
  return static_cast<int64_t>((bound_ns + bound_ns / 128 - 1) / 1000);
}

size_t filled_buckets(const Histogram& histogram) {
  return std::ranges::count_if(histogram.counts, [](uint64_t count) { return count > 0; });
}

void write_histogram(resp::Writer reply, const Histogram& histogram) {
  const auto& counts = histogram.counts;
  reply.map(2);
  reply.bulk("calls");
  reply.integer(static_cast<int64_t>(std::accumulate(counts.begin(), counts.end(), uint64_t{0})));
  reply.bulk("histogram_usec");
  reply.map(filled_buckets(histogram));
  uint64_t so_far = 0;
  for (size_t bucket = 0; bucket < counts.size(); ++bucket) {
    if (counts[bucket] == 0) continue;
    so_far += counts[bucket];
    reply.integer(histogram_bound_us(bucket));
    reply.integer(static_cast<int64_t>(so_far));
  }
}

void latency_histogram(Call& call) {
  const auto histogram_of = [&](const commands::Command* command) -> const Histogram& {
    return call.engine.stats().commands[command->id].latency;
  };
  CommandList shown;
  for (const commands::Command* command : named_commands(call.args)) {
    if (command == nullptr) continue;
    shown.push_back(command);
    shown.insert(shown.end(), command->subcommands.begin(), command->subcommands.end());
  }
  std::erase_if(shown, [&](auto* command) { return filled_buckets(histogram_of(command)) == 0; });
  call.reply.map(shown.size());
  for (const commands::Command* command : shown) {
    call.reply.bulk(command->name);
    write_histogram(call.reply, histogram_of(command));
  }
}

void latency_graph(Call& call) {
  call.reply.error(fmt::format("ERR No samples available for event '{}'", call.args[2]));
}

void latency_doctor(Call& call) {
  call.reply.verbatim(
      "Stele keeps no latency events. LATENCY HISTOGRAM shows how long commands take, and "
      "SLOWLOG GET lists the slow ones.\n");
}

}  // namespace

void add_latency_commands(Registry& registry) {
  registry.add("latency|doctor", latency_doctor);
  registry.add("latency|graph", latency_graph);
  registry.add("latency|histogram", latency_histogram);
  registry.add("latency|history", [](Call& call) { call.reply.array(0); });
  registry.add("latency|latest", [](Call& call) { call.reply.array(0); });
  registry.add("latency|reset", [](Call& call) { call.reply.integer(0); });
}

}  // namespace stele::server
