#include "server/types/list.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "common/base/hash.h"

namespace stele::server {
namespace {

using ListModel = std::deque<std::string>;

ListModel walk_of(const List& list, List::End from, size_t skipped) {
  ListModel seen;
  list.walk(from, skipped, [&](std::string_view element) {
    seen.emplace_back(element);
    return true;
  });
  return seen;
}

// Few distinct values, with lengths on both sides of a length's two forms and of a chunk's size.
std::string random_element(Random& random) {
  constexpr size_t kLengths[] = {0, 1, 1, 20, 20, 20, 20, 100, 254, 255, 256, 5000};
  return std::string(kLengths[random.below(std::size(kLengths))], "ab\xff"[random.below(3)]);
}

size_t remove_from_model(ListModel& model, bool from_head, const std::string& element,
                         size_t limit) {
  ListModel kept;
  size_t removed = 0;
  if (!from_head) std::reverse(model.begin(), model.end());
  for (std::string& held : model) {
    if (removed < limit && held == element) {
      ++removed;
    } else {
      from_head ? kept.push_back(std::move(held)) : kept.push_front(std::move(held));
    }
  }
  model = std::move(kept);
  return removed;
}

TEST(List, AgreesWithADeque) {
  Random random(1);
  List list;
  ListModel model;
  for (int step = 0; step < 6000; ++step) {
    const bool head = random.below(2) == 0;
    const List::End end = head ? List::End::kHead : List::End::kTail;
    const std::string element = random_element(random);
    const size_t index = random.below(model.size() + 1);
    const auto place = model.begin() + static_cast<ptrdiff_t>(index);
    if (const uint64_t action = random.below(100); action < 50) {
      list.push(end, element);
      head ? model.push_front(element) : model.push_back(element);
    } else if (action < 70) {
      list.insert(index, element);
      model.insert(place, element);
    } else if (action < 80 && index < model.size()) {
      list.replace(index, element);
      *place = element;
    } else if (action < 90) {
      const size_t count = action == 89 ? index / 2 : std::min<size_t>(index, 1);
      list.drop(end, count);
      for (size_t i = 0; i < count; ++i) head ? model.pop_front() : model.pop_back();
    } else {
      const size_t limit = 1 + random.below(8);
      ASSERT_EQ(list.remove(end, element, limit), remove_from_model(model, head, element, limit));
    }
    ASSERT_EQ(list.size(), model.size());
    if (index < model.size()) {
      ASSERT_EQ(list.at(end, index), model[head ? index : model.size() - 1 - index]);
    }
    if (step % 50 != 0) continue;
    const auto skipped = static_cast<ptrdiff_t>(std::min(index, model.size()));
    ASSERT_EQ(walk_of(list, List::End::kTail, skipped),
              ListModel(model.rbegin() + skipped, model.rend()));
    ASSERT_EQ(walk_of(static_cast<List&>(*list.clone()), List::End::kHead, 0), model);
  }
  list.drop(List::End::kHead, list.size());
  EXPECT_EQ(list.memory_bytes(), List().memory_bytes());
}

TEST(List, MemoryFollowsTheContents) {
  for (const List::End end : {List::End::kHead, List::End::kTail}) {
    List list;
    for (int i = 0; i < 20'000; ++i) list.push(end, i % 200 == 0 ? "0123456789" : "abcdefghij");
    EXPECT_GT(list.memory_bytes(), 20'000 * 10);
    EXPECT_LT(list.memory_bytes(), 20'000 * 13);
    EXPECT_EQ(list.remove(end, "abcdefghij", SIZE_MAX), 19'900);
    EXPECT_LT(list.memory_bytes(), 100 * 30);
  }
}

}  // namespace
}  // namespace stele::server
