#include <gtest/gtest.h>

#include "server/store/evictor.h"
#include "server/store/store.h"
#include "server/types/list.h"

namespace stele::server {
namespace {

using Lines = std::vector<std::string>;

class RecordingListener final : Journal::Listener {
 public:
  explicit RecordingListener(Store& store) : Listener(store.journal()), store_(store) {
    start_listening();
  }

  using Listener::stop_listening;
  Lines take() { return std::exchange(lines_, {}); }

 private:
  void on_effect(const Effect& effect) override {
    constexpr const char* kVerbs[] = {"written", "deleted", "expired",
                                      "evicted", "leaving", "arrived"};
    std::string line = kVerbs[static_cast<int>(effect.kind)];
    line.append(" ").append(std::to_string(effect.key.db)).append(effect.key.name);
    if (effect.entry != nullptr && effect.entry->type() == Type::kString) {
      line.append(" ").append(std::to_string(store_.string(*effect.entry).size()));
    }
    lines_.push_back(line);
  }
  void on_commit() override { lines_.emplace_back("commit"); }

  Store& store_;
  Lines lines_;
};

class JournalTest : public testing::Test {
 protected:
  template <typename Body>
  Lines update(int64_t unix_ms, Body body) {
    {
      const Update update(store_, unix_ms);
      body();
    }
    return listener_.take();
  }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>(8192);
  MemoryConfig config_;
  Store store_{{reinterpret_cast<char*>(memory_.data()), memory_.size() * 8}, 4096, config_, 0};
  RecordingListener listener_{store_};
};

TEST_F(JournalTest, EffectsComeInOrderWithTheirValuesAndThenOneCommit) {
  auto blob = std::make_unique<Blob>(store_.records().arena(), 5000, Claim::kWrite);
  blob->append(std::string(5000, 'v'));
  const Lines heard = update(1, [&] {
    store_.set({0, "a"}, std::move(blob));
    store_.rename({0, "a"}, {1, "b"});
    store_.edit<Text>({1, "b"})->bytes += '!';
    store_.set_expiry({1, "b"}, 10);
    store_.copy({1, "b"}, {0, "c"});
    store_.erase({0, "c"});
  });
  EXPECT_EQ(heard, (Lines{"written 0a 5000", "deleted 0a", "written 1b 5000", "written 1b 5001",
                          "written 1b 5001", "written 0c 5001", "deleted 0c", "commit"}));
}

TEST_F(JournalTest, ARemovalSaysWhy) {
  update(1, [&] {
    store_.set({0, "brief"}, "v", 5);
    store_.set({0, "big"}, "v");
  });
  EXPECT_EQ(update(6,
                   [&] {
                     store_.find({0, "brief"}, Lookup::kRead);
                   }),
            (Lines{"expired 0brief", "commit"}));
  config_ = {.maxmemory = store_.used_bytes() - 1, .policy = EvictionPolicy::kAllKeysLru};
  EXPECT_EQ(Evictor(store_, config_).make_room(Evictor::Demand::kNone, 7), Evictor::Room::kEnough);
  EXPECT_EQ(listener_.take(), (Lines{"evicted 0big", "commit"}));
}

TEST_F(JournalTest, AFlushOrASwapIsNotOneEffectForEachKey) {
  update(1, [&] { store_.set({2, "k"}, "v"); });
  EXPECT_EQ(update(1, [&] { store_.swap(2, 3); }),
            (Lines{"leaving 2", "leaving 3", "arrived 2", "arrived 3", "commit"}));
  EXPECT_EQ(update(1, [&] { store_.flush(3); }), (Lines{"leaving 3", "commit"}));
}

TEST_F(JournalTest, WhatNoClientCouldSeeIsNoEffect) {
  update(1, [&] { store_.edit<Text>({0, "k"})->bytes = "edited"; });
  const Lines heard = update(1, [&] {
    store_.edit<List>({0, "missing"}).unchanged();
    store_.erase({0, "missing"});
    protocol::Grant grant;
    const Entry* entry = store_.find({0, "k"}, Lookup::kRead);
    while (!store_.publish(0, entry, grant)) {
    }
  });
  EXPECT_EQ(heard, Lines{"commit"});
}

TEST_F(JournalTest, EachListenerHearsAllUntilItStops) {
  RecordingListener other(store_);
  EXPECT_EQ(update(1, [&] { store_.set({0, "k"}, "v"); }), (Lines{"written 0k 1", "commit"}));
  EXPECT_EQ(other.take(), (Lines{"written 0k 1", "commit"}));
  listener_.stop_listening();
  EXPECT_EQ(update(1, [&] { store_.erase({0, "k"}); }), Lines{});
  EXPECT_EQ(other.take(), (Lines{"deleted 0k", "commit"}));
}

#ifndef NDEBUG
TEST_F(JournalTest, AChangeOutsideAnUpdateIsABug) {
  EXPECT_DEATH(store_.set({0, "k"}, "v"), "updating");
  EXPECT_DEATH(update(1, [&] { const Update inner(store_, 1); }), "open_");
}
#endif

}  // namespace
}  // namespace stele::server
