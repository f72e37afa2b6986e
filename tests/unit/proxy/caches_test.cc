#include <gtest/gtest.h>

#include "common/base/time.h"
#include "proxy/reader/descriptor_cache.h"
#include "proxy/reader/lease_state.h"
#include "proxy/reader/near_cache.h"
#include "proxy/reader/value_memory.h"

namespace stele::proxy {
namespace {

// In slab 1 of 1 KiB slabs, with any extents in slab 2.
CachedDescriptor held_for(const std::string& key, int64_t ttl_ms = protocol::kNoTtl,
                          bool extents = false) {
  protocol::Grant grant{{{1024, 32, 5}, 77, 0, ttl_ms, 8, 0}, {}};
  if (extents) grant.extents = {{2048, 8, UINT32_MAX}};
  return DescriptorCache::hold(grant, 0, key, /*session=*/1, /*requested_ns=*/0);
}

TEST(DescriptorCacheTest, StaysWithinItsBudgetAndKeepsWhatIsUsed) {
  DescriptorCache cache(10'000);
  cache.put(held_for("hot"));
  for (int i = 0; i < 5000; ++i) {
    CachedDescriptor* hot = cache.find(DescriptorCache::hash(0, "hot"));
    ASSERT_NE(hot, nullptr) << i;
    hot->read_lately = true;
    cache.put(held_for(std::to_string(i), protocol::kNoTtl, i % 2 == 0));
    ASSERT_LE(cache.size() * sizeof(CachedDescriptor), 10'000);
  }
  EXPECT_EQ(cache.find(DescriptorCache::hash(1, "hot")), nullptr);
}

TEST(DescriptorCacheTest, KeepsTheNewerOfTwoDescriptorsWhileItIsUsable) {
  DescriptorCache cache(10'000);
  const auto stamp_after_putting = [&](uint64_t stamp, uint32_t session) {
    CachedDescriptor held = held_for("k");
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
  const CachedDescriptor first = held_for("a", protocol::kNoTtl, true);
  CachedDescriptor second = held_for("b", protocol::kNoTtl, true);
  EXPECT_FALSE(cache.wants(*first.large, 4096, 0));
  EXPECT_TRUE(cache.wants(*first.large, 4096, 0));
  cache.keep(*first.large, copy, 0);
  EXPECT_TRUE(first.large->copy().keeper);

  cache.note_hit(*first.large, kSecond);
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(cache.wants(*second.large, 4096, kSecond + 1));
  EXPECT_TRUE(cache.wants(*second.large, 4096, 3 * kSecond));
  EXPECT_FALSE(first.large->copy().keeper);

  cache.keep(*second.large, copy, 3 * kSecond);
  EXPECT_EQ(cache.bytes(), 4099);
  second = {};
  EXPECT_EQ(cache.bytes(), 0);
}

class LeaseStateTest : public testing::Test {
 protected:
  LeaseStateTest() {
    lease_.begin(1, 4096, 1024);
    lease_.extend(0, kSecond);
  }
  LeaseState lease_;
};

TEST_F(LeaseStateTest, DescriptorsOutlastALapseButNotTheSession) {
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), kSecond - 1), Fallback::kNone);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), kSecond), Fallback::kLease);
  lease_.extend(5 * kSecond, kSecond);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), 5 * kSecond), Fallback::kNone);
  lease_.begin(2, 4096, 1024);
  lease_.extend(0, kSecond);
  EXPECT_EQ(lease_.check_descriptor(held_for("k"), 0), Fallback::kNoDescriptor);
}

TEST_F(LeaseStateTest, ARetirementVoidsThatGenerationOfAnyExtent) {
  ASSERT_TRUE(lease_.retire({1, 1, 4}));
  EXPECT_EQ(lease_.check_descriptor(held_for("k", protocol::kNoTtl, true), 0), Fallback::kNone);
  // The extent's generation has wrapped round since.
  ASSERT_TRUE(lease_.retire({2, 2, 0}));
  EXPECT_EQ(lease_.check_descriptor(held_for("k", protocol::kNoTtl, true), 0),
            Fallback::kGeneration);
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
