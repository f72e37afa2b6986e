#include "server/types/stream.h"

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "common/base/hash.h"

namespace stele::server {
namespace {

TEST(StreamIdList, KeepsOrderUnderRandomEdits) {
  Random random(1);
  CountedHeap heap;
  StreamIdList<PendingEntry> list(heap);
  std::map<StreamId, uint64_t> model;
  for (uint64_t step = 0; step < 20'000; ++step) {
    const StreamId id{random.below(300), random.below(4)};
    const bool growing = step / 4000 % 2 == 0;
    if (random.below(16) < (growing ? 13 : 1)) {
      const auto [item, is_new] = list.insert({.id = id, .deliveries = step});
      ASSERT_EQ(is_new, model.emplace(id, step).second);
      ASSERT_EQ(item->deliveries, model.at(id));
    } else if (model.erase(id) > 0) {
      list.erase(id);
    }
    ASSERT_EQ(list.size(), model.size());
    ASSERT_EQ(list.find(id) != nullptr, model.contains(id));
    if (step % 50 != 0) continue;
    std::vector<std::pair<const StreamId, uint64_t>> seen;
    list.walk(id, [&](const PendingEntry& entry) {
      seen.emplace_back(entry.id, entry.deliveries);
      return true;
    });
    ASSERT_EQ(seen, decltype(seen)(model.lower_bound(id), model.end()));
  }
  for (const auto& [id, step] : model) list.erase(id);
  EXPECT_EQ(heap.bytes(), 0);
}

TEST(Stream, ShedsInBoundedSteps) {
  Stream stream;
  const std::string_view fields[] = {"name", "value"};
  StreamGroup& group = *stream.add_group("group");
  for (uint64_t i = 1; i <= 5000; ++i) {
    stream.append({i, 0}, fields, {.entries = 10});
    group.set_pending({{i, 0}, &group.consumer(std::to_string(i % 2 == 0 ? i : 1)), 0, 1});
  }
  size_t bytes = stream.memory_bytes();
  while (stream.shed(8) == 8) {
    ASSERT_LT(bytes - stream.memory_bytes(), 8 * 2048);
    bytes = stream.memory_bytes();
  }
  EXPECT_EQ(stream.memory_bytes(), Stream().memory_bytes());
}

}  // namespace
}  // namespace stele::server
