#include "common/base/hash_index.h"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

namespace stele {
namespace {

struct Number {
  uint64_t hash() const { return hash_bytes(std::to_string(value)); }
  uint64_t value;
};

class HashIndexTest : public testing::Test {
 protected:
  void add(uint64_t value) {
    const auto [place, added] = model_.try_emplace(value, Number{value});
    if (added) index_.insert(place->second.hash(), &place->second);
  }
  void remove(uint64_t value) {
    const auto place = model_.find(value);
    if (place == model_.end()) return;
    index_.erase(place->second.hash(), &place->second);
    model_.erase(place);
  }
  bool has(uint64_t value) const {
    const auto same = [value](const Number& number) { return number.value == value; };
    return index_.find(Number{value}.hash(), same) != nullptr;
  }

  std::map<uint64_t, Number> model_;
  HashIndex<Number> index_;
  Random random_{7};
};

TEST_F(HashIndexTest, AgreesWithAMapWhileGrowingAndShrinking) {
  for (int step = 0; step < 60'000; ++step) {
    const uint64_t value = random_.below(4000);
    const uint64_t add_percent = step / 15'000 % 2 == 0 ? 90 : 2;
    random_.below(100) < add_percent ? add(value) : remove(value);
    const uint64_t probe = random_.below(4000);
    ASSERT_EQ(has(probe), model_.contains(probe)) << "step " << step;
    ASSERT_EQ(index_.size(), model_.size());
  }
}

TEST_F(HashIndexTest, MemoryFollowsTheSize) {
  for (uint64_t value = 0; value < 20'000; ++value) add(value);
  EXPECT_LT(index_.memory_bytes(), 20'000 * 20);
  for (uint64_t value = 100; value < 20'000; ++value) remove(value);
  EXPECT_LE(index_.memory_bytes(), 111 * sizeof(Bucket));
  for (uint64_t value = 0; value < 100; ++value) remove(value);
  EXPECT_EQ(index_.memory_bytes(), 0);
}

TEST_F(HashIndexTest, AScanOfAQuietIndexSeesEachNodeOnce) {
  for (uint64_t size = 1; size < 200; ++size) {
    add(size);
    size_t visits = 0;
    uint64_t cursor = 0;
    do {
      cursor = index_.scan(cursor, [&](const Number&) { ++visits; });
    } while (cursor != 0);
    ASSERT_EQ(visits, size);
  }
}

TEST_F(HashIndexTest, AScanSeesWhatStaysHoweverTheIndexIsResized) {
  constexpr uint64_t kStaying = 50;
  for (uint64_t value = 0; value < kStaying; ++value) add(value);
  for (int round = 0; round < 20; ++round) {
    std::set<uint64_t> seen;
    uint64_t cursor = 0;
    do {
      cursor = index_.scan(cursor, [&](const Number& number) { seen.insert(number.value); });
      const uint64_t size = kStaying + random_.below(random_.below(4) == 0 ? 400 : 20);
      while (model_.size() < size) add(model_.size());
      while (model_.size() > size) remove(model_.size() - 1);
    } while (cursor != 0);
    for (uint64_t value = 0; value < kStaying; ++value) ASSERT_TRUE(seen.contains(value)) << value;
  }
}

TEST_F(HashIndexTest, DrainingGivesEachNodeOnceAndFewAtATime) {
  for (uint64_t value = 0; value < 5000; ++value) add(value);
  while (!index_.empty()) {
    const auto forget = [&](const Number& number) {
      EXPECT_EQ(model_.erase(uint64_t{number.value}), 1);
    };
    EXPECT_LT(index_.drain(100, forget), 130);
    ASSERT_EQ(index_.size(), model_.size());
  }
}

TEST_F(HashIndexTest, RandomPicksAreEven) {
  for (uint64_t value = 0; value < 50; ++value) add(value);
  std::map<uint64_t, int> picks;
  for (int i = 0; i < 50'000; ++i) ++picks[index_.random(random_).value];
  for (uint64_t value = 0; value < 50; ++value) EXPECT_NEAR(picks[value], 1000, 200) << value;
}

}  // namespace
}  // namespace stele
