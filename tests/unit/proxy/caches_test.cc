#include <gtest/gtest.h>

#include "proxy/reader/descriptor_cache.h"
#include "proxy/reader/lease_state.h"
#include "proxy/reader/near_cache.h"
#include "proxy/reader/value_memory.h"

namespace stele::proxy {
namespace {

constexpr int64_t kOneSecondNs = 1'000'000'000;

// In slab 1 of 1 KiB slabs, with any extents in slab 2.
Held held_for(const std::string& key, int64_t ttl_ms = lease::kNoTtl, bool extents = false) {
  lease::Grant grant{{{1024, 32, 5}, 77, 0, ttl_ms, 8, 0}, {}};
  if (extents) grant.extents = {{2048, 8, UINT32_MAX}};
  return DescriptorCache::hold(grant, 0, key, /*session=*/1, /*requested_ns=*/0);
}

TEST(DescriptorCacheTest, StaysWithinItsBudgetAndKeepsWhatIsUsed) {
  DescriptorCache cache(10'000);
  cache.put(held_for("hot"));
  for (int i = 0; i < 5000; ++i) {
    Held* hot = cache.find(DescriptorCache::hash(0, "hot"));
    ASSERT_NE(hot, nullptr) << i;
    hot->read_lately = true;
    cache.put(held_for(std::to_string(i), lease::kNoTtl, i % 2 == 0));
    ASSERT_LE(cache.size() * sizeof(Held), 10'000);
  }
  EXPECT_EQ(cache.find(DescriptorCache::hash(1, "hot")), nullptr);
}

TEST(DescriptorCacheTest, KeepsTheNewerOfTwoDescriptorsWhileItIsUsable) {
  DescriptorCache cache(10'000);
  const auto stamp_after_putting = [&](uint64_t stamp, uint32_t session) {
    Held held = held_for("k");
    held.stamp = stamp;
    held.session = session;
    cache.put(held);
    return cache.find(held.key_hash)->stamp;
  };
  EXPECT_EQ(stamp_after_putting(8, 1), 8);
  EXPECT_EQ(stamp_after_putting(7, 1), 8);
  EXPECT_EQ(stamp_after_putting(9, 1), 9);
  EXPECT_EQ(stamp_after_putting(5, 2), 5);
  cache.find(DescriptorCache::hash(0, "k"))->refused = Fallback::kStamp;
  EXPECT_EQ(stamp_after_putting(4, 2), 4);
  EXPECT_EQ(cache.size(), 1);
}

TEST(NearCacheTest, WantsAValueFromItsSecondReadAndDisplacesOnlyIdleOnes) {
  NearCache cache(5000);
  const ReplySpace space = ReplyMemory(false).for_keeping(4096);
  const NearCopy copy{"key", {space.bytes, 4096}, space.keeper};
  const Held first = held_for("a", lease::kNoTtl, true);
  Held second = held_for("b", lease::kNoTtl, true);
  EXPECT_FALSE(cache.wants(*first.large, 4096, 0));
  EXPECT_TRUE(cache.wants(*first.large, 4096, 0));
  cache.keep(*first.large, copy, 0);
  EXPECT_TRUE(first.large->copy().keeper);

  cache.note_hit(*first.large, kOneSecondNs);
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(cache.wants(*second.large, 4096, kOneSecondNs + 1));
  EXPECT_TRUE(cache.wants(*second.large, 4096, 3 * kOneSecondNs));
  EXPECT_FALSE(first.large->copy().keeper);

  cache.keep(*second.large, copy, 3 * kOneSecondNs);
  EXPECT_EQ(cache.bytes(), 4099);
  second = {};
  EXPECT_EQ(cache.bytes(), 0);
}

class LeaseStateTest : public testing::Test {
 protected:
  LeaseStateTest() {
    lease_.begin(1, 4096, 1024);
    lease_.extend(0, kOneSecondNs);
  }
  LeaseState lease_;
};

TEST_F(LeaseStateTest, DescriptorsOutlastALapseButNotTheSession) {
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), kOneSecondNs - 1), Fallback::kNone);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), kOneSecondNs), Fallback::kLease);
  lease_.extend(5 * kOneSecondNs, kOneSecondNs);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), 5 * kOneSecondNs), Fallback::kNone);
  lease_.begin(2, 4096, 1024);
  lease_.extend(0, kOneSecondNs);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), 0), Fallback::kNoDescriptor);
}

TEST_F(LeaseStateTest, ARetirementVoidsThatGenerationOfAnyExtent) {
  ASSERT_TRUE(lease_.retire({1, 1, 4}));
  EXPECT_EQ(lease_.check_descriptor(held_for("k", lease::kNoTtl, true), 0), Fallback::kNone);
  // The extent's generation has wrapped round since.
  ASSERT_TRUE(lease_.retire({2, 2, 0}));
  EXPECT_EQ(lease_.check_descriptor(held_for("k", lease::kNoTtl, true), 0), Fallback::kGeneration);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), 0), Fallback::kNone);
  ASSERT_TRUE(lease_.retire({3, 1, 5}));
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), 0), Fallback::kGeneration);
  EXPECT_FALSE(lease_.retire({4, 4, 0}));
}

TEST_F(LeaseStateTest, ATimeToLiveEndsEarlyEnoughForAFasterServerClock) {
  EXPECT_EQ(lease_.check_descriptor(held_for("k", 100), 89'000'000), Fallback::kNone);
  EXPECT_EQ(lease_.check_descriptor(held_for("k", 100), 90'000'000), Fallback::kTtl);
  EXPECT_EQ(lease_.check_descriptor(held_for("k", INT64_MAX - 1), 0), Fallback::kNone);
}

}  // namespace
}  // namespace stele::proxy
