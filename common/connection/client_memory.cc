#include "common/connection/client_memory.h"

#include <algorithm>

namespace stele::connection {
namespace {

// As in Redis: with less, no client could even raise the limit again.
constexpr uint64_t kMinClientMemoryBytes = 128 << 10;

}  // namespace

uint64_t resolve(const ClientMemoryLimit& limit, uint64_t maxmemory) {
  const uint64_t bytes = limit.percent != 0 ? maxmemory / 100 * limit.percent : limit.bytes;
  return bytes == 0 ? 0 : std::max(bytes, kMinClientMemoryBytes);
}

bool ClientMemory::calls_for_look(uint64_t share_bytes) {
  if (bytes_ <= share_bytes) look_again();
  if (bytes_ <= share_bytes || bytes_ < next_look_bytes_) return false;
  next_look_bytes_ = bytes_ + share_bytes / 16;
  return true;
}

std::vector<uint64_t> choose_evictions(std::vector<ClientUsage> clients, uint64_t limit_bytes) {
  size_t total_bytes = 0;
  for (const ClientUsage& client : clients) total_bytes += client.bytes;
  std::erase_if(clients,
                [](const ClientUsage& client) { return client.no_evict || client.bytes == 0; });
  std::stable_sort(clients.begin(), clients.end(),
                   [](const ClientUsage& a, const ClientUsage& b) { return a.bytes > b.bytes; });
  std::vector<uint64_t> ids;
  for (const ClientUsage& client : clients) {
    if (total_bytes <= limit_bytes) break;
    total_bytes -= client.bytes;
    ids.push_back(client.id);
  }
  return ids;
}

}  // namespace stele::connection
