#include "common/protocol/memory_stats.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/resp/reply_parser.h"

namespace stele::protocol {
namespace {

constexpr std::pair<std::string_view, int64_t MemoryStats::*> kAddedMemoryFields[] = {
    {"peak.allocated", &MemoryStats::peak},
    {"total.allocated", &MemoryStats::used},
    {"startup.allocated", &MemoryStats::startup},
    {"clients.normal", &MemoryStats::clients},
    {"lua.caches", &MemoryStats::scripts},
    {"functions.caches", &MemoryStats::functions},
    {"keys.count", &MemoryStats::keys},
    {"dataset.bytes", &MemoryStats::dataset},
    {"allocator.allocated", &MemoryStats::heap_allocated},
    {"allocator.active", &MemoryStats::heap_active},
    {"allocator.resident", &MemoryStats::heap_resident},
    // The reply has the resident size only as these two parts.
    {"total.allocated", &MemoryStats::resident},
    {"fragmentation.bytes", &MemoryStats::resident},
};

std::string database_field(int db) { return "db." + std::to_string(db); }

}  // namespace

void MemoryStats::write(resp::Writer reply) const {
  const auto number = [&](std::string_view name, int64_t value) {
    reply.bulk(name);
    reply.integer(value);
  };
  const auto ratio = [&](std::string_view name, int64_t part, int64_t whole) {
    reply.bulk(name);
    reply.real(whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0);
  };
  constexpr size_t kFixedFields = 27;
  reply.map(kFixedFields + std::ranges::count_if(indexes, [](int64_t bytes) { return bytes > 0; }));
  number("peak.allocated", peak);
  number("total.allocated", used);
  number("startup.allocated", startup);
  number("replication.backlog", 0);
  number("clients.slaves", 0);
  number("clients.normal", clients);
  number("cluster.links", 0);
  number("aof.buffer", 0);
  number("lua.caches", scripts);
  number("functions.caches", functions);
  for (int db = 0; db < kDatabases; ++db) {
    if (indexes[db] <= 0) continue;
    reply.bulk(database_field(db));
    reply.map(3);
    number("overhead.hashtable.main", indexes[db]);
    number("overhead.hashtable.expires", 0);
    number("overhead.hashtable.slot-to-keys", 0);
  }
  number("overhead.total", used - dataset);
  number("keys.count", keys);
  number("keys.bytes-per-key", keys > 0 ? (used - startup) / keys : 0);
  number("dataset.bytes", dataset);
  ratio("dataset.percentage", 100 * dataset, used - startup);
  ratio("peak.percentage", 100 * used, peak);
  number("allocator.allocated", heap_allocated);
  number("allocator.active", heap_active);
  number("allocator.resident", heap_resident);
  ratio("allocator-fragmentation.ratio", heap_active, heap_allocated);
  number("allocator-fragmentation.bytes", heap_active - heap_allocated);
  ratio("allocator-rss.ratio", heap_resident, heap_active);
  number("allocator-rss.bytes", heap_resident - heap_active);
  ratio("rss-overhead.ratio", resident, heap_resident);
  number("rss-overhead.bytes", resident - heap_resident);
  ratio("fragmentation", resident, used);
  number("fragmentation.bytes", resident - used);
}

void MemoryStats::add(std::string_view reply) {
  resp::ReplyReader fields(reply);
  fields.next();
  while (const auto name = fields.bulk()) {
    resp::ReplyReader value(fields.raw_value().value_or(""));
    const auto token = value.next();
    if (!token) return;
    for (const auto& [added, figure] : kAddedMemoryFields) {
      if (name == added) this->*figure += token->number;
    }
    for (int db = 0; db < kDatabases && token->children() > 0; ++db) {
      if (name == database_field(db) && value.bulk()) indexes[db] += value.integer().value_or(0);
    }
  }
}

}  // namespace stele::protocol
