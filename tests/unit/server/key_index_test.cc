// The key index as the server uses it, and as a proxy reads it from the arena.
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "server/store/store.h"

namespace stele::server {
namespace {

using Seen = protocol::Finding::Kind;

class KeyIndexTest : public testing::TestWithParam<size_t> {
 protected:
  static constexpr size_t kSlabBytes = 4096;
  static constexpr size_t kArenaBytes = 512 * kSlabBytes;

  KeyIndexTest() {
    store_.exposure().list(0);
    catch_up();
  }

  void set(uint64_t number, int64_t expiry = kNoExpiry) {
    const Update update(store_, 1);
    store_.set({0, std::to_string(number)}, "v", expiry);
    model_[number] = expiry != kNoExpiry;
    store_.records().arena().retired().clear();
  }
  void erase(uint64_t number) {
    const Update update(store_, 1);
    store_.erase({0, std::to_string(number)});
    model_.erase(number);
  }
  void catch_up() {
    store_.records().arena().retired().clear();
    while (store_.exposure().has_work()) store_.exposure().step();
  }
  const KeyIndex& index() const { return store_.database(0).index; }

  // What a proxy with that directory finds. A slot must be the key's own.
  Seen read(uint64_t number, const protocol::Directory& directory, int db = 0) const {
    const std::string key = std::to_string(number);
    const uint64_t hash = hash_bytes(key, directory.seed);
    const size_t position = linear_hashing::position_of(hash, directory.buckets);
    const size_t at = position * sizeof(protocol::Bucket);
    const uint32_t slab = directory.slabs.at(at / kSlabBytes);
    if (slab == protocol::Directory::kOnHeap) return Seen::kNotSealed;
    protocol::Bucket bucket{};
    std::memcpy(&bucket, arena() + slab * kSlabBytes + at % kSlabBytes, sizeof bucket);
    const protocol::Finding finding = search_bucket(bucket, db, position, directory.seed, hash);
    if (finding.kind != Seen::kSlot || finding.slot.form() == protocol::Slot::Form::kAsk) {
      return finding.kind;
    }
    const auto& entry = *reinterpret_cast<const Entry*>(arena() + finding.slot.offset());
    if (entry.key() != key) return Seen::kUnsure;
    EXPECT_LE(entry.stamp(), bucket.version);
    EXPECT_GE(finding.slot.bytes(), entry.footprint());
    EXPECT_EQ(finding.slot.expires(), entry.expires());
    return Seen::kSlot;
  }
  Seen read(uint64_t number) { return read(number, store_.exposure().directory(0)); }
  const char* arena() const { return reinterpret_cast<const char*>(memory_.data()); }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>(kArenaBytes / 8);
  MemoryConfig config_;
  Store store_{{reinterpret_cast<char*>(memory_.data()), kArenaBytes},
               kSlabBytes,
               config_,
               1000,
               GetParam()};
  std::map<uint64_t, bool> model_;  // whether each key expires
  Random random_{5};
};

TEST_P(KeyIndexTest, NoDirectoryHoweverOldGivesAWrongAnswer) {
  std::vector<protocol::Directory> directories;
  for (int step = 0; step < 24'000; ++step) {
    const uint64_t number = random_.below(1500);
    const bool adds = random_.below(100) < (step / 6000 % 2 == 0 ? 90 : 2);
    adds ? set(number, random_.below(3) == 0 ? 1'000'000 : kNoExpiry) : erase(number);
    ASSERT_EQ(index().size(), model_.size());
    if (step % 500 == 0) directories.push_back(store_.exposure().directory(0));

    const uint64_t probe = random_.below(1500);
    const bool present = model_.contains(probe);
    ASSERT_EQ(store_.holds({0, std::to_string(probe)}), present);
    const Seen seen = read(probe);
    ASSERT_TRUE(seen == Seen::kUnsure || seen == (present ? Seen::kSlot : Seen::kMissing)) << step;
    ASSERT_NE(read(probe, directories[random_.below(directories.size())]),
              present ? Seen::kMissing : Seen::kSlot)
        << step;
  }
}

TEST_P(KeyIndexTest, BucketsWithExpiringKeysAreFoundThroughEveryKindOfChange) {
  set(3000, 1'000'000);
  for (int step = 0; step < 6000; ++step) {
    const uint64_t number = random_.below(300);
    const bool adds = random_.below(100) < (step / 1500 % 2 == 0 ? 90 : 2);
    adds ? set(number, random_.below(9) == 0 ? 1'000'000 : kNoExpiry) : erase(number);
    size_t from = 0;
    size_t expiring = 0;
    for (size_t bucket = 0; bucket < index().bucket_count(); ++bucket) {
      const size_t before = expiring;
      index().visit_bucket(
          bucket, [&](const Entry&) { ++expiring; }, /*expiring_only=*/true);
      if (expiring == before) continue;
      ASSERT_EQ(index().next_expiring_bucket(from), bucket) << step;
      from = bucket + 1;
    }
    ASSERT_EQ(index().next_expiring_bucket(from), index().next_expiring_bucket(0)) << step;
    ASSERT_EQ(expiring, std::ranges::count(model_, true, &decltype(model_)::value_type::second));
  }
}

TEST_P(KeyIndexTest, AScanSeesWhatStaysHoweverTheIndexIsResized) {
  constexpr uint64_t kStaying = 50;
  for (uint64_t number = 0; number < kStaying; ++number) set(number);
  for (int round = 0; round < 10; ++round) {
    std::set<std::string> seen;
    uint64_t cursor = 0;
    do {
      cursor = index().scan(cursor, [&](const Entry& entry) { seen.emplace(entry.key()); });
      const uint64_t size = kStaying + random_.below(random_.below(4) == 0 ? 400 : 20);
      while (model_.size() < size) set(model_.size());
      while (model_.size() > size) erase(model_.size() - 1);
    } while (cursor != 0);
    for (uint64_t i = 0; i < kStaying; ++i) ASSERT_TRUE(seen.contains(std::to_string(i))) << i;
  }
}

TEST_P(KeyIndexTest, RandomPicksAreEven) {
  for (uint64_t number = 0; number < 50; ++number) set(number);
  std::map<std::string_view, int> picks;
  for (int i = 0; i < 50'000; ++i) ++picks[index().random(random_).key()];
  ASSERT_EQ(picks.size(), 50);
  for (const auto& [key, count] : picks) EXPECT_NEAR(count, 1000, 200) << key;
}

TEST_P(KeyIndexTest, AnUpdateShowsNothingUntilItEnds) {
  {
    const Update update(store_, 1);
    store_.set({0, "1"}, "v");
    EXPECT_EQ(read(1), Seen::kNotSealed);
  }
  EXPECT_EQ(read(1), Seen::kSlot);
}

TEST_P(KeyIndexTest, AKeyThatFoundNoSlotGetsOneWhenItIsRead) {
  for (uint64_t number = 0; number < 1350; ++number) set(number);
  size_t overflowed = 0;
  for (uint64_t number = 0; number < 1350; ++number) {
    if (read(number) == Seen::kSlot) continue;
    ++overflowed;
    std::optional<Update> update(std::in_place, store_, 1);
    store_.settle({0, std::to_string(number)}, Reading::kPart);
    update.reset();
    EXPECT_EQ(read(number), Seen::kSlot) << number;
  }
  EXPECT_GT(overflowed, 0);
}

TEST_P(KeyIndexTest, ASwapSealsEveryBucketUnderItsNewDatabase) {
  for (uint64_t number = 0; number < 100; ++number) set(number);
  store_.exposure().list(1);
  const protocol::Directory before = store_.exposure().directory(0);
  {
    const Update update(store_, 1);
    store_.swap(0, 1);
  }
  catch_up();
  for (uint64_t number = 0; number < 200; ++number) {
    ASSERT_EQ(read(number, before), Seen::kNotSealed);
    ASSERT_NE(read(number, before, 1), Seen::kNotSealed);
    ASSERT_EQ(read(number), Seen::kMissing);
  }
}

TEST_P(KeyIndexTest, BucketsThatFoundNoSlabAreMovedInLater) {
  Arena& arena = store_.records().arena();
  std::vector<char*> taken;
  while (char* slab = arena.allocate_slab(Claim::kCompact)) taken.push_back(slab);
  for (uint64_t number = 0; number < 1000; ++number) set(number);
  EXPECT_EQ(store_.exposure().directory(0).slabs.back(), protocol::Directory::kOnHeap);
  for (const char* slab : taken) arena.release(slab, kSlabBytes);
  catch_up();
  for (uint64_t number = 0; number < 1000; ++number) ASSERT_NE(read(number), Seen::kNotSealed);
}

INSTANTIATE_TEST_SUITE_P(Slots, KeyIndexTest, testing::Values(2, protocol::Bucket::kSlots));

TEST(KeyIndexLoadTest, AtAnySizeFewKeysOverflowAndEachTakesFewBytes) {
  std::vector<uint64_t> memory(size_t{2} << 20);
  const MemoryConfig config;
  Store store({reinterpret_cast<char*>(memory.data()), memory.size() * 8}, 0, config, 1000);
  const KeyIndex& index = store.database(0).index;
  const Update update(store, 1);
  for (size_t keys = 1; keys <= 80'000; ++keys) {
    store.set({0, std::to_string(keys)}, "");
    if (keys < 30'000 || keys % 1000 != 0) continue;
    size_t overflowed = 0;
    for (size_t bucket = 0; bucket < index.bucket_count(); ++bucket) {
      size_t held = 0;
      index.visit_bucket(bucket,
                         [&](const Entry&) { overflowed += ++held > protocol::Bucket::kSlots; });
    }
    ASSERT_LT(overflowed, keys * 3 / 100) << keys;
    ASSERT_LT(index.memory_bytes(), keys * 22) << keys;
  }
  for (size_t keys = 1; keys <= 80'000; ++keys) store.erase({0, std::to_string(keys)});
  EXPECT_EQ(store.used_bytes(), Store::kEmptyBytes);
}

}  // namespace
}  // namespace stele::server
