// No command and no step in the background does work that grows with the data. The tests take the
// steps themselves, and count what each one did.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "tests/unit/server/manual_host.h"
#include "tests/unit/server/stepped_client.h"

namespace stele::server {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kOk = "+OK\r\n";

class BoundedStepsTest : public testing::Test {
 protected:
  static constexpr size_t kArenaBytes = size_t{16} << 20;
  static constexpr size_t kKeys = 50'000;

  void fill(size_t keys, int db = 0, const std::string& prefix = "k", int64_t expiry = kNoExpiry) {
    const Update update(store_, engine_.unix_ms());
    for (size_t i = 0; i < keys; ++i) store_.set({db, prefix + std::to_string(i)}, "v", expiry);
  }
  void fill_collection(const std::string& command, const std::string& key) {
    Words words{command, key};
    for (size_t i = 0; i < 20'000; ++i) {
      if (command == "HSET" || command == "ZADD") words.emplace_back("1");
      words.push_back(std::to_string(i) + std::string(command == "RPUSH" ? 2100 : 1, 'e'));
      if (command == "HSET") std::swap(words.back(), words[words.size() - 2]);
    }
    ASSERT_EQ(client_(words), ":20000\r\n");
  }

  bool publish(int db, const std::string& key) {
    const Update update(store_, engine_.unix_ms());
    const Entry* entry = store_.find({db, key}, Lookup::kPeek);
    protocol::Grant grant{};
    if (entry == nullptr || !store_.publish(db, entry, grant)) return false;
    descriptors_.push_back(grant.descriptor);
    return true;
  }
  void fill_and_publish(int db) {
    fill(kKeys, db);
    for (size_t i = 0; i < kKeys; ++i) ASSERT_TRUE(publish(db, "k" + std::to_string(i)));
  }
  size_t good_descriptors() const {
    return std::ranges::count_if(descriptors_, [this](const protocol::Descriptor& descriptor) {
      return memory_[descriptor.head.offset / 8] == descriptor.stamp;
    });
  }

  size_t keys(int db = 0) const { return store_.database(db).index.size(); }
  void drain_in_small_steps() {
    const size_t bytes = disposer_.pending_bytes();
    ASSERT_GT(bytes, 0);
    while (engine_.has_work()) {
      const size_t before = disposer_.pending_bytes();
      engine_.step();
      ASSERT_LT(before - disposer_.pending_bytes(), bytes / 4);
    }
    EXPECT_EQ(disposer_.pending_bytes() + disposer_.pending_objects(), 0);
  }

  ManualHost host_;
  std::vector<uint64_t> memory_ = std::vector<uint64_t>(kArenaBytes / 8);
  Config config_;
  Store store_{{reinterpret_cast<char*>(memory_.data()), kArenaBytes}, 0, config_.memory, 1};
  const Disposer& disposer_ = store_.disposer();
  const size_t empty_bytes_ = store_.used_bytes();
  Engine engine_{config_, store_, host_, make_registry()};
  SteppedClient client_{engine_};
  SteppedClient other_{engine_};
  std::vector<protocol::Descriptor> descriptors_;
};

TEST_F(BoundedStepsTest, ALowerMaxmemoryIsReachedInStepsAndRefusesNothing) {
  fill(kKeys);
  ASSERT_EQ(client_({"CONFIG", "SET", "maxmemory", "100kb", "maxmemory-policy", "allkeys-lru"}),
            kOk);
  while (true) {
    size_t before = keys();
    engine_.step();
    ASSERT_LE(before - keys(), Evictor::kStepKeys);
    if (!engine_.has_work()) break;
    before = keys();
    ASSERT_EQ(client_({"SET", "new" + std::to_string(before), "v"}), kOk);
    ASSERT_EQ(keys(), before + 1);
  }
  EXPECT_LE(store_.used_bytes(), 100 << 10);
  EXPECT_GT(store_.used_bytes(), 99 << 10);
}

TEST_F(BoundedStepsTest, WritesAreRefusedOnceEvictionRunsOutOfKeys) {
  fill(5000);
  fill(5000, 0, "brief", 1'000'000);
  config_.memory = {.maxmemory = 1000, .policy = EvictionPolicy::kVolatileLru};
  EXPECT_EQ(client_({"SET", "k0", "w"}), kOk);
  while (engine_.has_work()) engine_.step();
  EXPECT_EQ(keys(), 5000);
  EXPECT_TRUE(client_({"SET", "k0", "w"}).starts_with("-OOM"));
}

TEST_F(BoundedStepsTest, WritesThatOutrunEvictionWaitAndReadsDoNot) {
  fill(kKeys);
  config_.memory = {.maxmemory = store_.used_bytes(), .policy = EvictionPolicy::kAllKeysRandom};
  const std::string value(100'000, 'v');
  size_t waits = 0;
  for (int i = 0; i < 10; ++i) {
    const Words set{"SET", "large" + std::to_string(i), value};
    const size_t before = keys();
    const bool deferred = client_(set) == kWaits;
    ASSERT_GE(keys() + Evictor::kCommandKeys, before);
    if (deferred) {
      ++waits;
      ASSERT_EQ(other_({"GET", "missing"}), "$-1\r\n");
      while (!client_.woken) engine_.step();
      ASSERT_EQ(client_(set), kOk);
    }
    ASSERT_LE(store_.used_bytes(), config_.memory.maxmemory + 2 * value.size() + 1000);
  }
  EXPECT_GT(waits, 0);
}

TEST_F(BoundedStepsTest, VolatileEvictionDoesNotLookAtKeysThatNeverExpire) {
  fill(kKeys);
  config_.memory = {.maxmemory = store_.used_bytes(), .policy = EvictionPolicy::kVolatileLru};
  fill(20, 0, "brief", 1'000'000);
  Evictor evictor(store_, config_.memory);
  evictor.step(engine_.unix_ms());
  EXPECT_GE(store_.stats().evicted, 15);
  EXPECT_EQ(keys() - store_.database(0).expiring, kKeys);
  EXPECT_LE(evictor.sampled_buckets(), 20 * config_.memory.samples);
}

TEST_F(BoundedStepsTest, EveryWayOfDroppingALargeCollectionFreesItInSteps) {
  const std::function<void()> drops[] = {
      [&] {
        client_({"UNLINK", "big"});
      },
      [&] {
        client_({"DEL", "big"});
      },
      [&] {
        client_({"SET", "big", "v"});
      },
      [&] {
        client_({"FLUSHALL", "ASYNC"});
      },
      [&] {
        client_({"SET", "small", "v"});
        client_({"RENAME", "small", "big"});
      },
      [&] {
        client_({"PEXPIRE", "big", "1"});
        host_.clock_ns += kSecond;
        EXPECT_EQ(client_({"EXISTS", "big"}), ":0\r\n");
      },
      [&] {
        config_.memory = {.maxmemory = 100'000, .policy = EvictionPolicy::kAllKeysLru};
        client_({"PING"});
        config_.memory = {};
      },
  };
  for (const char* command : {"HSET", "SADD", "ZADD", "RPUSH"}) {
    for (const auto& drop : drops) {
      SCOPED_TRACE(std::string(command) + " " + std::to_string(&drop - drops));
      fill_collection(command, "big");
      const size_t bytes = store_.used_bytes() - empty_bytes_;
      drop();
      EXPECT_EQ(disposer_.pending_objects(), 1);
      EXPECT_NEAR(disposer_.pending_bytes(), bytes, 0.02 * static_cast<double>(bytes));
      EXPECT_LT(store_.used_bytes(), empty_bytes_ + 200);
      drain_in_small_steps();
      client_({"DEL", "big"});
      ASSERT_EQ(store_.used_bytes(), empty_bytes_);
    }
  }
}

TEST_F(BoundedStepsTest, AFlushFreesInStepsUnlessItSaysSync) {
  fill(kKeys);
  ASSERT_EQ(client_({"FLUSHDB"}), kOk);
  EXPECT_EQ(store_.used_bytes(), empty_bytes_);
  EXPECT_NEAR(disposer_.pending_objects(), kKeys, 100);
  drain_in_small_steps();
  EXPECT_EQ(disposer_.freed_objects(), kKeys);

  fill(kKeys);
  ASSERT_EQ(client_({"FLUSHDB", "SYNC"}), kOk);
  EXPECT_EQ(store_.records().live_bytes(), 0);
}

TEST_F(BoundedStepsTest, WhatWaitsToBeFreedIsBoundedEvenWithNoStepAtAll) {
  fill_collection("SADD", "big");
  const size_t bytes = store_.used_bytes();
  for (int i = 0; i < 12; ++i) ASSERT_EQ(client_({"COPY", "big", "twin", "REPLACE"}), ":1\r\n");
  EXPECT_LE(disposer_.pending_bytes(), 3 * bytes);
}

TEST_F(BoundedStepsTest, AFlushOrASwapWaitsWhileItsDescriptorsAreRevokedInSteps) {
  const std::vector<Words> cases[] = {
      {{"FLUSHALL", "ASYNC"}},
      {{"SWAPDB", "3", "1"}},
      {{"MULTI"}, {"SELECT", "1"}, {"FLUSHDB"}, {"EXEC"}},
  };
  ASSERT_EQ(other_({"SELECT", "1"}), kOk);
  for (const std::vector<Words>& requests : cases) {
    SCOPED_TRACE(requests.back()[0]);
    fill_and_publish(1);
    for (size_t i = 0; i + 1 < requests.size(); ++i) client_(requests[i]);
    ASSERT_EQ(client_(requests.back()), kWaits);
    for (size_t before = kKeys, turn = 0; !client_.woken; ++turn) {
      ASSERT_LT(before - good_descriptors(), kKeys / 4);
      before = good_descriptors();
      ASSERT_EQ(other_({"GET", "k0"}), "$1\r\nv\r\n");
      ASSERT_FALSE(publish(1, "k0"));
      // The index grows and shrinks under the walk.
      Words del{"DEL"};
      for (size_t i = 0; i < 5000; ++i) del.push_back("x" + std::to_string(i));
      turn % 2 == 0 ? fill(5000, 1, "x") : void(other_(del));
      engine_.step();
    }
    EXPECT_EQ(good_descriptors(), 0);
    EXPECT_FALSE(publish(1, "k0"));
    EXPECT_NE(client_(requests.back()), kWaits);
    EXPECT_EQ(keys(1), 0);
    while (engine_.has_work()) engine_.step();
  }
}

TEST_F(BoundedStepsTest, AFlushLeavesOtherDatabasesPublished) {
  fill_and_publish(0);
  fill_and_publish(1);
  ASSERT_EQ(client_({"FLUSHDB"}), kWaits);
  EXPECT_TRUE(publish(1, "k0"));
  while (!client_.woken) engine_.step();
  ASSERT_EQ(client_({"FLUSHDB"}), kOk);
  EXPECT_EQ(good_descriptors(), kKeys + 1);
}

TEST_F(BoundedStepsTest, AFlushThatIsAbandonedStopsWithholdingAndTheNextStartsOver) {
  fill_and_publish(0);
  EXPECT_EQ(SteppedClient(engine_)({"FLUSHDB"}), kWaits);
  EXPECT_FALSE(engine_.has_work());
  fill_and_publish(0);

  ASSERT_EQ(client_({"FLUSHDB"}), kWaits);
  while (!client_.woken) engine_.step();
  EXPECT_EQ(good_descriptors(), 0);
  engine_.tick(host_.clock_ns += 2 * kSecond);
  EXPECT_TRUE(publish(0, "k0"));
  EXPECT_EQ(client_({"FLUSHDB"}), kWaits);
}

TEST_F(BoundedStepsTest, AScriptsFlushRevokesAtOnceAndLetsLeasesBeRenewed) {
  fill_and_publish(0);
  host_.ns_per_reading = 30 * kMillisecond;
  EXPECT_EQ(client_({"EVAL", "return redis.call('FLUSHALL')", "0"}), kOk);
  EXPECT_EQ(good_descriptors(), 0);
  EXPECT_GE(host_.pauses, 4);
  EXPECT_GT(disposer_.pending_objects(), kKeys / 2);
}

}  // namespace
}  // namespace stele::server
