#include "tests/sim/plan.h"

#include <fmt/core.h>

#include "common/net/loop.h"

namespace stele::sim {

Plan::Plan(uint64_t from_seed, bool may_be_undisturbed) : seed(from_seed) {
  Dice dice(Dice(seed).next());
  const auto sometimes = [&](uint64_t one_in, std::initializer_list<uint64_t> choices) {
    return dice.one_in(one_in) ? dice.pick(choices) : 0;
  };

  servers = dice.one_in(5) ? 2 : 1;
  proxies = dice.between(1, 3);
  clients = proxies + dice.between(1, 4);
  commands = 400;
  databases = dice.one_in(4) ? 2 : 1;
  names = static_cast<uint32_t>(dice.between(2, 4) * servers);
  max_pipelined = dice.pick({1, 3, 6});
  write_percent = dice.pick({10, 25, 50});
  uses_ttls = dice.one_in(2);
  uses_rare_commands = dice.one_in(2);
  forges_records = dice.one_in(2);
  has_deaf_proxy = dice.one_in(10);

  const int64_t lease_ms = dice.pick({4, 10, 40});
  lease_ns = lease_ms * kMillisecond;
  latency_ns = lease_ns / dice.pick({400, 100, 30});
  think_ns = lease_ns / dice.pick({100, 10, 3});
  read_ns = dice.pick({10, 50, 200}) * kMicrosecond;
  server_timeout_ms = lease_ms * dice.pick({3, 10, 50});
  read_timeout_ms = lease_ms * dice.pick({1, 8, 20}) / 2;
  socket_bytes = dice.pick({512, 1 << 16, 1 << 16});

  slab_bytes = dice.pick({256, 512, 1024});
  slabs = dice.pick({8, 16, 48});
  // A value lies in extents once it and its key are over an eighth of a slab.
  const size_t max_inline = slab_bytes / 8 - 8;
  for (size_t& bytes : value_bytes) {
    bytes = dice.pick<size_t>({12, max_inline, max_inline, slab_bytes / 3, slab_bytes + 13});
  }
  if (slabs == 48 && dice.one_in(3)) value_bytes[0] = 1500;
  large_value_bytes = dice.pick<size_t>({slab_bytes / 8, slab_bytes, 32 << 10});
  maxmemory = dice.one_in(4) ? 128 + value_bytes[0] * dice.between(1, names) : 0;
  evicts = maxmemory != 0 && !dice.one_in(3);
  descriptor_cache_bytes = dice.pick({300, 1 << 14, 1 << 14});
  near_cache_bytes = dice.pick({0, 1 << 13, 1 << 20});

  fabric = {dice.pick({64U, 4096U}), dice.pick({4U, 64U, 64U}), dice.one_in(3)};
  landing_bytes = dice.pick({2048, 1 << 15});
  fabric_can_wait = !dice.one_in(4);

  odds = {.fault = dice.pick<uint64_t>({20, 50, 150}),
          .preemption = sometimes(2, {50, 300}),
          .slow_read = sometimes(2, {4, 20}),
          .failed_read = sometimes(4, {5, 50}),
          .empty_success = sometimes(4, {5, 50}),
          .lost_completion = sometimes(5, {20, 100}),
          .failed_attach = sometimes(20, {5})};
  for (int fault = 0; fault <= static_cast<int>(Fault::kRestartServer); ++fault) {
    if (dice.one_in(2)) faults.push_back(static_cast<Fault>(fault));
  }

  uses_deadlines = !uses_ttls && !evicts && dice.one_in(2);
  uses_hashes = dice.one_in(4);
  proxies_without_index = uses_hashes ? 0 : dice.pick<size_t>({0, 0, 0, 1, proxies});
  delete_odds = dice.pick({2, 12});
  bucket_slots = dice.pick({1, 2, 13});
  // So many buckets could take nearly all of the smallest arena, and leave no value to read.
  if (bucket_slots == 1) slabs += size_t{2} * databases;
  tags_collide = dice.one_in(4);

  if (!dice.one_in(4)) return;
  writes = {.mapped = dice.one_in(5),
            .shares_cuts = !dice.one_in(4),
            .latency_ns = latency_ns / dice.pick({1, 4}),
            .ring_bytes = WritePlan::kSmallestRingBytes * dice.pick({1, 1, 1, 2}),
            .memory_bytes = dice.pick<size_t>({1 << 17, 1 << 24, 1 << 24}),
            .portless_odds = sometimes(4, {4})};
  odds.slow_write = sometimes(2, {10, 50});
  odds.failed_write = sometimes(2, {30, 200});
  odds.repeated_write = sometimes(2, {3, 30});
  writes->undisturbed = may_be_undisturbed && dice.one_in(6);
  if (!writes->undisturbed) return;
  faults.clear();
  odds = {.slow_write = odds.slow_write};
  server_timeout_ms = 1000 * lease_ms;
  write_percent = 50;
}

std::string Plan::text() const {
  const std::string streams = writes
                                  ? fmt::format("; streams in {}rings of {} bytes",
                                                writes->mapped ? "mapped " : "", writes->ring_bytes)
                                  : "";
  return fmt::format(
      "{} servers, {} proxies, {} clients; {} databases of {} keys; {} slabs of {} bytes; values "
      "of "
      "{}, {} and {} bytes; maxmemory {}; a lease of {} ms; {} fabric; {} in buckets of {}; {} "
      "proxies without the index{}{}",
      servers, proxies, clients, databases, names, slabs, slab_bytes, value_bytes[0],
      value_bytes[1], value_bytes[2], maxmemory, lease_ns / kMillisecond,
      fabric.synchronous ? "a synchronous" : "an asynchronous", uses_hashes ? "hashes" : "strings",
      bucket_slots, proxies_without_index, streams, cluster ? "; " + cluster->text() : "");
}

}  // namespace stele::sim
