// MEMORY.
#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "common/base/heap.h"
#include "common/protocol/memory_stats.h"
#include "server/commands/admin/introspection.h"
#include "server/commands/arguments.h"
#include "server/engine/engine.h"

namespace stele::server {
namespace {

// Sizes are kept exactly, so SAMPLES is checked and has no effect.
void memory_usage(Call& call) {
  for (size_t i = 3; i < call.args.size(); i += 2) {
    if (!resp::is_word(call.args[i], "samples") || i + 1 == call.args.size()) {
      return call.reply.error(errors::kSyntax);
    }
    const auto samples = resp::parse_integer(call.args[i + 1]);
    if (!samples) return call.reply.error(errors::kNotInteger);
    if (*samples < 0) return call.reply.error(errors::kSyntax);
  }
  const Entry* entry = call.store.find(call.key(2), Lookup::kPeek);
  if (entry == nullptr) return call.reply.null();
  call.reply.integer(static_cast<int64_t>(Records::memory_bytes(*entry)));
}

// The figures that INFO has too are the same here.
protocol::MemoryStats measure_memory(Engine& engine) {
  const auto number = [](size_t value) { return static_cast<int64_t>(value); };
  const Store& store = engine.store();
  size_t& peak_bytes = engine.stats().peak_bytes;
  peak_bytes = std::max(peak_bytes, store.used_bytes());
  const HeapUse heap = heap_use();
  protocol::MemoryStats stats{
      .peak = number(peak_bytes),
      .used = number(store.used_bytes()),
      .startup = number(Store::kEmptyBytes),
      .scripts = number(engine.scripts().used_bytes()),
      .functions = number(engine.scripts().function_vm_bytes() + engine.scripts().library_bytes()),
      .dataset = number(store.records().live_bytes() - store.disposer().entry_bytes()),
      .heap_allocated = number(heap.allocated),
      .heap_active = number(heap.active),
      .heap_resident = number(heap.resident),
      .resident = number(process_resident_bytes())};
  for (Client* client : engine.clients()) stats.clients += number(client->memory_bytes());
  for (int db = 0; db < protocol::kDatabases; ++db) {
    const KeyIndex& index = store.database(db).index;
    stats.keys += number(index.size());
    if (!index.empty()) stats.indexes[db] = number(index.memory_bytes());
  }
  return stats;
}

void memory_doctor(Call& call) {
  // Less than this is not worth an operator's time.
  constexpr int64_t kNotableBytes = 32 << 20;
  const protocol::MemoryStats stats = measure_memory(call.engine);
  const MemoryConfig& config = call.engine.config().memory;
  const auto outside_arena = static_cast<int64_t>(call.store.records().heap_string_bytes());
  const int64_t unused = stats.heap_active - stats.heap_allocated;

  std::string findings;
  if (config.policy == EvictionPolicy::kNoEviction && config.maxmemory != 0 &&
      call.store.used_bytes() > config.maxmemory / 10 * 9) {
    findings += fmt::format(
        "- {} of the {} bytes of maxmemory are used, and the policy is noeviction. Writes fail at "
        "the limit: raise it, or choose a policy that evicts.\n",
        stats.used, config.maxmemory);
  }
  if (outside_arena > stats.dataset / 10) {
    findings += fmt::format(
        "- {} bytes of strings and hashes found no room in the arena, so proxies cannot read them "
        "one-sided. Make the arena a third larger than maxmemory.\n",
        outside_arena);
  }
  if (stats.clients > std::max(kNotableBytes, stats.used / 4)) {
    findings += fmt::format(
        "- Connections hold {} bytes, which maxmemory does not count. CLIENT LIST at the server "
        "shows which.\n",
        stats.clients);
  }
  if (unused > std::max(kNotableBytes, stats.heap_allocated / 2)) {
    findings += fmt::format(
        "- {} bytes lie free between blocks of the heap, as after many deletions. New values can "
        "use them, but the system cannot have them back.\n",
        unused);
  }
  call.reply.verbatim(findings.empty() ? "Nothing in this server's use of memory needs attention.\n"
                                       : findings);
}

void memory_malloc_stats(Call& call) {
  const std::string report = heap_report();
  report.empty() ? call.reply.bulk("Stats not supported for the current allocator")
                 : call.reply.verbatim(report);
}

void memory_purge(Call& call) {
  purge_heap() ? call.reply.ok() : call.reply.error("ERR Error purging dirty pages");
}

}  // namespace

void add_memory_commands(Registry& registry) {
  registry.add("memory|doctor", memory_doctor);
  registry.add("memory|malloc-stats", memory_malloc_stats);
  registry.add("memory|purge", memory_purge);
  registry.add("memory|stats", [](Call& call) { measure_memory(call.engine).write(call.reply); });
  registry.add("memory|usage", memory_usage);
}

}  // namespace stele::server
