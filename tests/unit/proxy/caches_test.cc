#include <gtest/gtest.h>

#include "common/base/time.h"
#include "proxy/reader/value_memory.h"
#include "proxy/session/descriptor_cache.h"
#include "proxy/session/lease_state.h"
#include "proxy/session/near_cache.h"

namespace stele::proxy {
namespace {

// In slab 1 of 1 KiB slabs, with any extents in slab 2.
CachedDescriptor descriptor_of(const std::string& key, int64_t ttl_ms = protocol::kNoTtl,
                               bool extents = false) {
  protocol::Grant grant{{{1024, 32, 5}, 77, 0, ttl_ms, 8, 0}, {}};
  if (extents) grant.extents = {{2048, 8, UINT32_MAX}};
  return DescriptorCache::from_grant(grant, 0, key, {.session = 1});
}

TEST(DescriptorCacheTest, StaysWithinItsBudgetAndKeepsWhatIsUsed) {
  DescriptorCache cache(10'000);
  cache.put(descriptor_of("hot"));
  for (int i = 0; i < 5000; ++i) {
    CachedDescriptor* hot = cache.find(DescriptorCache::hash(0, "hot"));
    ASSERT_NE(hot, nullptr) << i;
    hot->read_lately = true;
    cache.put(descriptor_of(std::to_string(i), protocol::kNoTtl, i % 2 == 0));
    ASSERT_LE(cache.size() * sizeof(CachedDescriptor), 10'000);
  }
  EXPECT_EQ(cache.find(DescriptorCache::hash(1, "hot")), nullptr);
}

TEST(DescriptorCacheTest, KeepsTheNewerOfTwoDescriptorsWhileItIsUsable) {
  DescriptorCache cache(10'000);
  const auto stamp_after_putting = [&](uint64_t stamp, uint32_t session) {
    CachedDescriptor descriptor = descriptor_of("k");
    descriptor.stamp = stamp;
    descriptor.session = session;
    cache.put(descriptor);
    return cache.find(descriptor.key_hash)->stamp;
  };
  EXPECT_EQ(stamp_after_putting(8, 1), 8);
  EXPECT_EQ(stamp_after_putting(7, 1), 8);
  EXPECT_EQ(stamp_after_putting(9, 1), 9);
  EXPECT_EQ(stamp_after_putting(5, 2), 5);
  cache.find(DescriptorCache::hash(0, "k"))->refused = Fallback::kStamp;
  EXPECT_EQ(stamp_after_putting(4, 2), 4);
  EXPECT_EQ(cache.size(), 1);
}

TEST(DescriptorCacheTest, FindsTheRightDescriptorAfterAWrongGuess) {
  DescriptorCache cache(10'000);
  // One bucket and one tag for all, so that the guess is the same for all.
  const auto colliding = [](uint64_t i) { return 0xABCD'0000'0000'0001 | i << 32; };
  const auto find = [&](uint64_t i) {
    return cache.find(colliding(i), cache.prefetch_descriptor(colliding(i)));
  };
  EXPECT_EQ(find(0), nullptr);

  constexpr uint64_t kCount = 20;
  for (uint64_t i = 0; i < kCount; ++i) {
    CachedDescriptor descriptor = descriptor_of("k");
    descriptor.key_hash = colliding(i);
    cache.put(descriptor);
  }
  for (uint64_t i = 0; i < kCount; ++i) {
    ASSERT_NE(find(i), nullptr) << i;
    EXPECT_EQ(find(i)->key_hash, colliding(i));
  }
  EXPECT_NE(cache.prefetch_descriptor(colliding(kCount)), nullptr);
  EXPECT_EQ(find(kCount), nullptr);
}

TEST(NearCacheTest, WantsAValueFromItsSecondReadAndDisplacesOnlyIdleOnes) {
  NearCache cache(5000);
  const ValueBuffer space = ValueMemory(false).for_near_cache(4096);
  const NearCopy copy{"key", {space.bytes, 4096}, space.owner};
  const CachedDescriptor first = descriptor_of("a", protocol::kNoTtl, true);
  CachedDescriptor second = descriptor_of("b", protocol::kNoTtl, true);
  EXPECT_FALSE(cache.wants(*first.large, 4096, 0));
  EXPECT_TRUE(cache.wants(*first.large, 4096, 0));
  cache.keep(*first.large, copy, 0);
  EXPECT_TRUE(first.large->copy().owner);

  cache.note_hit(*first.large, kSecond);
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(cache.wants(*second.large, 4096, kSecond + 1));
  EXPECT_TRUE(cache.wants(*second.large, 4096, 3 * kSecond));
  EXPECT_FALSE(first.large->copy().owner);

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
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k"), kSecond - 1), Fallback::kNone);
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k"), kSecond), Fallback::kLease);
  lease_.extend(5 * kSecond, kSecond);
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k"), 5 * kSecond), Fallback::kNone);
  lease_.begin(2, 4096, 1024);
  lease_.extend(0, kSecond);
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k"), 0), Fallback::kNoDescriptor);
}

TEST_F(LeaseStateTest, ARetirementVoidsWhatWasAskedForBeforeIt) {
  CachedDescriptor spread = descriptor_of("k", protocol::kNoTtl, true);
  ASSERT_TRUE(lease_.retire(0));
  EXPECT_EQ(lease_.check_descriptor(spread, 0), Fallback::kNone);
  ASSERT_TRUE(lease_.retire(2));
  EXPECT_EQ(lease_.check_descriptor(spread, 0), Fallback::kGeneration);
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k"), 0), Fallback::kNone);
  spread.epoch = lease_.epoch();
  EXPECT_EQ(lease_.check_descriptor(spread, 0), Fallback::kNone);
  ASSERT_TRUE(lease_.retire(1));
  EXPECT_EQ(lease_.check_descriptor(spread, 0), Fallback::kGeneration);
  EXPECT_FALSE(lease_.retire(4));
}

TEST_F(LeaseStateTest, ADeadlineIsJudgedByTheLatestThatTheServersClockCanShow) {
  // It read 5,000 ms at some time in the first 9 ms.
  lease_.clock().set(5'000'000, 0, 9 * kMillisecond);
  EXPECT_EQ(lease_.clock().earliest_ms(109 * kMillisecond), 5090);
  EXPECT_EQ(lease_.clock().latest_ms(90 * kMillisecond), 5100);
  CachedDescriptor descriptor = descriptor_of("k");
  descriptor.from_index = true;
  descriptor.expires = 5100;
  EXPECT_EQ(lease_.check_descriptor(descriptor, 89 * kMillisecond), Fallback::kNone);
  EXPECT_EQ(lease_.check_descriptor(descriptor, 90 * kMillisecond), Fallback::kTtl);
}

TEST_F(LeaseStateTest, ATimeToLiveEndsEarlyEnoughForAFasterServerClock) {
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k", 100), 89'000'000), Fallback::kNone);
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k", 100), 90'000'000), Fallback::kTtl);
  EXPECT_EQ(lease_.check_descriptor(descriptor_of("k", INT64_MAX - 1), 0), Fallback::kNone);
}

}  // namespace
}  // namespace stele::proxy
