#include "server/persistence/snapshot.h"

#include <gtest/gtest.h>

#include <map>

#include "server/codec/file_reader.h"
#include "server/codec/write_value.h"
#include "server/store/compactor.h"
#include "server/types/hash.h"
#include "server/types/list.h"

namespace stele::server {
namespace {

// By database and name: the expiry, and the value as RDB has it.
using Dataset = std::map<std::pair<int, std::string>, std::pair<int64_t, std::string>>;

class SnapshotTest : public testing::Test {
 protected:
  static constexpr size_t kArenaBytes = size_t{1} << 20;
  static constexpr int kDatabasesUsed = 3;

  Dataset dataset() {
    Dataset all;
    for (int db = 0; db < kDatabasesUsed; ++db) {
      store_.database(db).index.for_each([&](const Entry& entry) {
        auto& [expiry, value] = all[{db, std::string(entry.key())}];
        expiry = entry.expires_at_ms();
        rdb::write_value(entry, store_.records().arena(), rdb::Encoder(value));
      });
    }
    return all;
  }

  void begin() {
    rdb::Chunk start;
    rdb::write_file_start(rdb::Encoder(start));
    snapshot_.emplace(store_, config_.policy, start);
    sealer_.emplace(/*compresses=*/true);
    file_.clear();
  }

  size_t take_chunk() {
    const rdb::Chunk chunk = snapshot_->next();
    file_ += sealer_->add(chunk);
    return chunk.bytes.size();
  }

  Dataset finish() {
    while (!snapshot_->done()) take_chunk();
    EXPECT_EQ(snapshot_->backlog_bytes(), 0);
    snapshot_.reset();
    rdb::FileReader reader({UINT64_MAX});
    rdb::Contents contents;
    reader.feed(file_ += sealer_->finish(), contents);
    reader.finish(contents);
    Dataset all;
    for (const rdb::Contents::Key& key : contents.keys) {
      std::string value;
      key.collection ? rdb::write_value(key.type, *key.collection, rdb::Encoder(value)).finish()
                     : rdb::Encoder(value).string(contents.view(key.string));
      const std::pair place(key.db, std::string(contents.view(key.name)));
      EXPECT_TRUE(all.try_emplace(place, key.header.expires_at_ms, value).second) << place.second;
    }
    return all;
  }

  void push(Key key, size_t elements, size_t bytes) {
    const auto list = store_.edit<List>(key);
    while (elements-- > 0) list->push(List::End::kTail, some_text(bytes));
  }

  std::string some_text(size_t bytes) {
    return std::to_string(random_.next()) + std::string(bytes, 'v');
  }

  // The first letter of a name tells its type. `keys` of each are in play.
  void change_something(uint64_t keys) {
    const Update update(store_, ++now_ms_);
    const char kind = "ssssthl"[random_.below(7)];
    const std::string name = kind + std::to_string(random_.below(keys));
    const std::string other_name = kind + std::to_string(keys + random_.below(50));
    const Key key{static_cast<int>(random_.below(kDatabasesUsed)), name};
    const Key other{static_cast<int>(random_.below(kDatabasesUsed)), other_name};
    const size_t bytes = name.size() == 2 && random_.below(3) == 0 ? Snapshot::kBorrowedBytes : 200;
    const bool exists = store_.find(key, Lookup::kWrite) != nullptr;
    switch (random_.below(exists ? 10 : 3)) {
      case 3:
        store_.erase(key);
        break;
      case 4:
        return store_.set_expiry(key, now_ms_ + static_cast<int64_t>(random_.below(3000)));
      case 5:
        return store_.rename(key, other);
      case 6:
        return store_.copy(key, other);
      case 7:
        for (int reads = 0; reads < 3; ++reads) store_.settle(key, Reading::kWhole);
        break;
      case 8:
        if (snapshot_) snapshot_->needs(key);
        break;
      default:
        if (kind == 's') store_.set(key, some_text(bytes));
        if (kind == 't') store_.edit<Text>(key)->bytes += some_text(bytes);
        if (kind == 'h')
          store_.edit<Hash>(key)->set(std::to_string(random_.below(5)), some_text(9));
        if (kind == 'l') push(key, bytes / 100, 100);
    }
  }

  void shake(uint64_t keys) {
    const Update update(store_, ++now_ms_);
    const auto db = static_cast<int>(random_.below(kDatabasesUsed));
    const uint64_t choice = random_.below(16);
    if (choice == 0) store_.flush(db);
    if (choice == 1) store_.swap(db, (db + 1) % kDatabasesUsed);
    if (choice == 2) store_.exposure().revoke_all(db);
    // The index shrinks to a few buckets.
    for (uint64_t i = 10; choice == 3 && i < keys; ++i) {
      for (const char kind : {'s', 't', 'h', 'l'}) store_.erase({db, kind + std::to_string(i)});
    }
    for (int i = 0; i < 20 && compactor_.has_work(); ++i) compactor_.step(64 << 10);
    store_.records().arena().retired().clear();
    store_.disposer().step(100);
  }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>(kArenaBytes / 8);
  MemoryConfig config_;
  Store store_{{reinterpret_cast<char*>(memory_.data()), kArenaBytes}, 16 << 10, config_, 1000};
  Compactor compactor_{store_};
  Random random_{7};
  int64_t now_ms_ = 1;
  std::optional<Snapshot> snapshot_;
  std::optional<rdb::FileSealer> sealer_;
  std::string file_;
};

TEST_F(SnapshotTest, HoldsEachKeyOnceAsItWasWhateverHappensMeanwhile) {
  constexpr uint64_t kKeys = 400;
  for (int round = 0; round < 15; ++round) {
    if (round == 4) store_.exposure().list(0);
    for (int i = 0; i < 2500; ++i) change_something(i % 50 == 0 ? 3 : kKeys);
    const Dataset expected = dataset();
    begin();
    // Every fifth is abandoned.
    for (int chunks = 0; !snapshot_->done() && (round % 5 != 4 || chunks < 4); ++chunks) {
      for (uint64_t i = random_.below(60); i > 0; --i) change_something(i % 30 == 0 ? 3 : kKeys);
      shake(kKeys);
      take_chunk();
    }
    ASSERT_TRUE(round % 5 == 4 || finish() == expected) << "round " << round;
    snapshot_.reset();
  }
  EXPECT_GT(compactor_.moved_bytes(), 0);
  const Update update(store_, ++now_ms_);
  for (int db = 0; db < kDatabasesUsed; ++db) store_.flush(db);
  store_.disposer().finish();
  EXPECT_EQ(store_.records().live_bytes(), 0);
  EXPECT_EQ(store_.used_bytes(), Store::kEmptyBytes);
}

TEST_F(SnapshotTest, HoldsNoKeyTwiceWhenTheScanIsInABucketThatMerges) {
  const Update update(store_, now_ms_);
  for (int chunks = 2; chunks < 8; ++chunks) {
    for (int i = 0; i < 2000; ++i) store_.set({0, std::to_string(i)}, some_text(250));
    const Dataset expected = dataset();
    begin();
    for (int i = 0; i < chunks; ++i) take_chunk();
    for (int i = 40; i < 2000; ++i) store_.erase({0, std::to_string(i)});
    EXPECT_TRUE(finish() == expected);
  }
}

TEST_F(SnapshotTest, WritesALargeValueInPiecesWithNoCopyAndLeavesOtherStampsAlone) {
  const Update update(store_, now_ms_);
  push({0, "list"}, 20'000, 100);
  store_.set({0, "long"}, some_text(2 << 20));
  store_.set({0, "left alone"}, "v");
  const uint64_t stamp = store_.find({0, "left alone"}, Lookup::kPeek)->stamp();
  const Dataset expected = dataset();
  begin();
  EXPECT_TRUE(snapshot_->needs({0, "list"}));
  store_.erase({0, "list"});
  while (!snapshot_->done()) {
    ASSERT_LT(take_chunk(), 2 * Snapshot::kChunkBytes + 100);
    ASSERT_LT(snapshot_->backlog_bytes(), Snapshot::kChunkBytes);
  }
  EXPECT_TRUE(finish() == expected);
  EXPECT_EQ(store_.find({0, "left alone"}, Lookup::kPeek)->stamp(), stamp);
}

}  // namespace
}  // namespace stele::server
