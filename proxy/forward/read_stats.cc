#include "proxy/forward/read_stats.h"

#include <cassert>
#include <numeric>

namespace stele::proxy {

uint64_t ReadStats::Counts::at_server() const {
  return std::accumulate(by_reason.begin(), by_reason.end() - 1, uint64_t{0});
}

void ReadStats::Counts::add(const Counts& other) {
  for (size_t i = 0; i < by_reason.size(); ++i) by_reason[i] += other.by_reason[i];
}

void ReadStats::add(const ReadStats& other) {
  for (size_t id = 0; id < by_command.size(); ++id) by_command[id].add(other.by_command[id]);
  get_keys.add(other.get_keys);
  near_cache_gets += other.near_cache_gets;
}

void ReadStats::count_forwarded_read(const Request& request, Fallback reason) {
  assert(reason != Fallback::kNone);
  const commands::Command& command = *request.command;
  if (!command.keys.any() || command.has(commands::kPubSub)) return;
  ++by_command[command.id][request.is_read() ? reason : Fallback::kCommand];
  if (is_get(command)) get_keys[reason] += request.args.size() - 1;
}

}  // namespace stele::proxy
