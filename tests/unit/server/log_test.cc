// A primary's changes, as a replica, a joiner and the target of a move get them.
#include "server/log/log.h"

#include <gtest/gtest.h>

#include <map>

#include "server/codec/write_value.h"
#include "server/commands/registry.h"
#include "server/log/feed.h"
#include "server/log/purge.h"
#include "server/log/replayer.h"
#include "tests/unit/server/manual_host.h"
#include "tests/unit/server/stepped_client.h"

namespace stele::server {
namespace {

// By database and name: the expiry, and the value as RDB has it.
using Holdings = std::map<std::pair<int, std::string>, std::pair<int64_t, std::string>>;

struct Member {
  static constexpr size_t kArenaBytes = size_t{4} << 20;

  Member() {
    store.join_cluster(uncommitted);
    engine.set_slots(protocol::SlotSet().set());
    uncommitted.withhold(false);
  }

  Holdings holdings(const protocol::SlotSet& slots = protocol::SlotSet().set()) {
    Holdings all;
    for (int db = 0; db < protocol::kDatabases; ++db) {
      store.database(db).index.for_each([&](const Entry& entry) {
        if (!slots[protocol::slot_of(entry.key())]) return;
        auto& [expiry, value] = all[{db, std::string(entry.key())}];
        expiry = entry.expires_at_ms();
        rdb::write_value(entry, store.records().arena(), rdb::Encoder(value));
      });
    }
    return all;
  }

  bool publishes(std::string_view key) {
    const Update update(store, engine.unix_ms());
    const Entry* entry = store.find({0, key}, Lookup::kPeek);
    protocol::Grant grant{};
    return store.publish(0, entry, grant);
  }

  size_t open_buckets() {
    BucketArray& buckets = const_cast<Database&>(store.database(0)).index.buckets();
    size_t open = 0;
    for (size_t i = 0; i < buckets.size(); ++i)
      open += buckets[i].version == protocol::kOpenVersion ? 1 : 0;
    return open;
  }

  ManualHost host;
  std::vector<uint64_t> memory = std::vector<uint64_t>(kArenaBytes / 8);
  Config config;
  Uncommitted uncommitted;
  Store store{{reinterpret_cast<char*>(memory.data()), kArenaBytes}, 0, config.memory, 1};
  Engine engine{config, store, host, make_registry()};
  Feed feed{engine, uncommitted};
  Replayer replayer{engine};
  SteppedClient client{engine};
};

// Phases of growth and of shrinking make the index split and merge under a walk.
void write_at_random(Member& primary, Random& random, bool shrinking) {
  const auto name = [&](const char* stem) { return stem + std::to_string(random.below(1500)); };
  const std::string number = std::to_string(random.below(50));
  const std::vector<std::vector<std::string>> commands = {
      {"SET", name("s"), number, "PX", std::to_string(1 + random.below(2000))},
      {"INCR", name("s")},
      {"RPUSH", name("l"), number},
      {"LMOVE", name("l"), name("l"), "LEFT", "RIGHT"},
      {"RENAME", name("l"), name("l")},
      {"XADD", name("x"), "MAXLEN", "~", "1", "*", "f", number},
      {"PEXPIRE", name("l"), "500"},
      {"MOVE", name("s"), "2"},
      {"DEL", name("s"), name("l"), name("x"), name("s"), name("l"), name("x")}};
  primary.host.clock_ns += static_cast<int64_t>(random.below(200)) * kMicrosecond;
  primary.client(shrinking ? commands.back() : commands[random.below(commands.size() - 1)]);
}

TEST(CopyTest, EndsAsItsSourceWhateverIsWrittenMeanwhile) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Member source;
    Member target;
    target.host.clock_ns += 1000 * kSecond;
    std::optional<protocol::SlotSet> slots;
    if (seed % 2 == 1) slots = protocol::parse_slots("100-9000");
    for (int i = 0; i < 8000; ++i) write_at_random(source, random, false);

    Feed::Subscription copy(source.feed, slots, /*with_catalog=*/true);
    int steps = 0;
    for (; !copy->complete(); ++steps) {
      copy->step();
      for (int i = 0; i < 2000; ++i) write_at_random(source, random, (steps + seed / 2) % 3 == 0);
      ASSERT_EQ(target.replayer.apply(copy->take()), "");
    }
    EXPECT_GT(steps, 1);
    EXPECT_EQ(target.holdings(), source.holdings(slots.value_or(protocol::SlotSet().set())));
  }
}

TEST(CopyTest, AFlushEndsAMoveAndNotAJoin) {
  Member source;
  Member joiner;
  source.client({"SET", "before", "v"});
  Feed::Subscription join(source.feed, std::nullopt, /*with_catalog=*/false);
  const Feed::Subscription move(source.feed, protocol::parse_slots("0"), /*with_catalog=*/false);
  join->step();
  source.client({"FLUSHALL"});
  source.client({"SET", "after", "v"});
  EXPECT_EQ(move->failure(), "a database was flushed meanwhile");
  EXPECT_EQ(join->failure(), "");
  ASSERT_EQ(joiner.replayer.apply(join->take()), "");
  EXPECT_EQ(joiner.client({"KEYS", "*"}), "*1\r\n$5\r\nafter\r\n");
  source.client({"SWAPDB", "0", "1"});
  EXPECT_EQ(join->failure(), "two databases were swapped meanwhile");
}

TEST(CopyTest, ALargeCollectionKeepsBothEndsAlive) {
  Member source;
  Member target;
  std::vector<std::string> words = {"ZADD", "z"};
  for (int i = 0; i < 40'000; ++i) words.insert(words.end(), {"1", std::to_string(i)});
  source.client(words);
  Feed::Subscription copy(source.feed, std::nullopt, /*with_catalog=*/false);
  copy->step();
  ASSERT_EQ(target.replayer.apply(copy->take()), "");
  EXPECT_GT(source.host.signs_of_life, 1);
  EXPECT_GT(target.host.signs_of_life, 1);
}

TEST(ReplayerTest, SaysWhyAChangeDoesNotApply) {
  Member primary;
  Member replica;
  primary.feed.set_logging(true);
  primary.client({"INCR", "k"});
  const Log::Batch batch = primary.feed.take_batch({1, 1});
  EXPECT_NE(replica.replayer.apply(batch.changes.substr(0, batch.changes.size() - 1)), "");
  replica.client({"SET", "k", "text"});
  EXPECT_EQ(replica.replayer.apply(batch.changes),
            "INCR failed: ERR value is not an integer or out of range");
}

TEST(UncommittedTest, KeepsOpenOnlyTheBucketsOfLaterBatches) {
  Member primary;
  for (int i = 0; i < 1000; ++i) primary.client({"SET", std::to_string(i), "v"});
  Exposure& exposure = primary.store.exposure();
  exposure.list(0);
  exposure.step();
  ASSERT_EQ(primary.open_buckets(), 0);

  primary.feed.set_logging(true);
  primary.uncommitted.advance(/*closed=*/1, /*committed=*/1, /*any=*/false);
  primary.client({"SET", "1", "w"});
  primary.uncommitted.advance(2, 1, true);
  std::string other = "2";
  for (int i = 3; !primary.publishes(other); ++i) other = std::to_string(i);
  primary.client({"SET", other, "w"});
  EXPECT_EQ(primary.open_buckets(), 2);
  EXPECT_FALSE(primary.publishes("1"));

  primary.uncommitted.advance(3, 2, true);
  exposure.on_replicated();
  EXPECT_EQ(primary.open_buckets(), 1);
  EXPECT_TRUE(primary.publishes("1"));
  EXPECT_FALSE(primary.publishes(other));

  primary.uncommitted.advance(3, 3, false);
  exposure.on_replicated();
  EXPECT_EQ(primary.open_buckets(), 0);
}

TEST(ForeignKeysTest, AreNotSeenNorDroppedUntilTheyArePurged) {
  Member primary;
  primary.client({"SET", "{a}own", "v"});
  for (int i = 0; i < 2000; ++i) primary.client({"SET", "{b}" + std::to_string(i), "v", "PX", "1"});
  primary.engine.set_slots(protocol::SlotSet().set(protocol::slot_of("a")));
  primary.host.clock_ns += kSecond;
  EXPECT_EQ(primary.client({"DBSIZE"}), ":1\r\n");
  EXPECT_EQ(primary.client({"RANDOMKEY"}), "$6\r\n{a}own\r\n");
  EXPECT_EQ(primary.client({"KEYS", "*"}), "*1\r\n$6\r\n{a}own\r\n");
  EXPECT_EQ(primary.client({"SCAN", "0", "COUNT", "9999"}),
            "*2\r\n$1\r\n0\r\n*1\r\n$6\r\n{a}own\r\n");

  primary.config.memory.policy = EvictionPolicy::kVolatileRandom;
  primary.config.memory.maxmemory = 1;
  EXPECT_FALSE(primary.engine.make_room());
  EXPECT_EQ(primary.holdings().size(), 2001);

  Purge purge(primary.store);
  int steps = 0;
  for (; primary.store.has_foreign_keys(); ++steps) purge.step(primary.engine.unix_ms());
  EXPECT_GT(steps, 1);
  EXPECT_EQ(primary.holdings().size(), 1);
}

TEST(LogTest, IsContinuedOnlyFromAPositionOfItsOwn) {
  Log log;
  log.restart_at({10, 1});
  log.append({{11, 1}, "a", {}});
  log.append({{12, 2}, "bc", {}});
  for (const LogPosition own : {LogPosition{10, 1}, {11, 1}, {12, 2}})
    EXPECT_TRUE(log.continues(own));
  for (const LogPosition other : {LogPosition{9, 1}, {10, 2}, {12, 1}, {13, 2}})
    EXPECT_FALSE(log.continues(other));
  log.commit(11);
  EXPECT_FALSE(log.continues({10, 1}));
  EXPECT_EQ(log.uncommitted_bytes(), 2);
  EXPECT_EQ(log.at(12).changes, "bc");
}

}  // namespace
}  // namespace stele::server
