#include "server/store/store.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>

#include "common/protocol/messages.h"
#include "server/export/sessions.h"
#include "server/store/compactor.h"
#include "server/store/evictor.h"
#include "server/store/expirer.h"

namespace stele::server {
namespace {

class StoreTest : public testing::Test {
 protected:
  static constexpr size_t kSlabBytes = 1024;

  std::string get(const std::string& key) {
    const Entry* entry = store_.find({0, key}, Lookup::kRead);
    std::string scratch;
    return entry == nullptr ? "(nil)" : std::string(store_.string(*entry).flat(scratch));
  }
  bool publish(const std::string& key, protocol::Grant& grant) {
    const Entry* entry = store_.find({0, key}, Lookup::kPeek);
    return entry != nullptr && store_.publish(0, entry, grant);
  }
  std::string_view bytes_at(const protocol::Extent& extent) const {
    return {reinterpret_cast<const char*>(memory_.data()) + extent.offset, extent.bytes};
  }
  bool stamp_holds(const protocol::Grant& grant) const {
    return memory_[grant.descriptor.head.offset / 8] == grant.descriptor.stamp;
  }
  std::string read_one_sided(const protocol::Grant& grant, size_t key_bytes) const {
    std::string value(bytes_at(grant.descriptor.head).substr(sizeof(Entry) + key_bytes));
    for (const protocol::Extent& extent : grant.extents) value += bytes_at(extent);
    return value;
  }
  void tidy() {
    while (compactor_.has_work()) {
      compactor_.step(200);
      arena().retired().clear();
    }
    arena().retired().clear();
  }
  // Commits, and begins another update so much later.
  void pass(int64_t ms) { update_.emplace(store_, store_.now_ms() + ms); }
  Arena& arena() { return store_.records().arena(); }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>(64 * kSlabBytes / 8);
  MemoryConfig config_;
  Store store_{
      {reinterpret_cast<char*>(memory_.data()), 64 * kSlabBytes}, kSlabBytes, config_, 1000};
  std::optional<Update> update_{std::in_place, store_, 1};
  Compactor compactor_{store_};
  protocol::Grant grant_{};
};

TEST_F(StoreTest, AgreesWithAMapAndAStampThatHoldsMeansTheValueIsCurrent) {
  std::map<std::string, std::string> model;
  std::map<std::string, protocol::Grant> grants;
  Random random(11);
  const size_t empty_bytes = store_.used_bytes();
  for (int step = 0; step < 20'000; ++step) {
    const std::string key = std::to_string(random.below(120));
    const std::string other = std::to_string(120 + random.below(10));
    const size_t bytes = random.below(random.below(6) == 0 ? 3000 : 120);
    const std::string value = std::to_string(step) + std::string(bytes, 'v');
    const uint64_t choice = random.below(20);
    if (choice < 10) {
      store_.set({0, key}, model[key] = value);
    } else if (choice < 11) {
      store_.edit<Text>({0, key})->bytes += 'a';
      model[key] += 'a';
    } else if (choice < 12) {
      ASSERT_EQ(store_.erase({0, key}), model.erase(key) == 1);
    } else if (choice < 14 && model.contains(key)) {
      choice == 12 ? store_.rename({0, key}, {0, other}) : store_.copy({0, key}, {0, other});
      model[other] = model[key];
      if (choice == 12) model.erase(key);
    } else if (publish(key, grant_)) {
      ASSERT_EQ(grant_.descriptor.checksum, protocol::checksum(model[key]));
      grants[key] = grant_;
    }
    tidy();

    ASSERT_EQ(get(key), model.contains(key) ? model[key] : "(nil)") << "step " << step;
    std::erase_if(grants, [this](const auto& granted) { return !stamp_holds(granted.second); });
    if (const auto granted = grants.find(key); granted != grants.end()) {
      ASSERT_EQ(read_one_sided(granted->second, key.size()), model[key]) << "step " << step;
    }
  }
  EXPECT_GT(compactor_.moved_bytes(), 0);
  store_.flush(0);
  EXPECT_EQ(store_.used_bytes(), empty_bytes);
  store_.disposer().finish();
  EXPECT_EQ(store_.records().live_bytes(), 0);
  EXPECT_EQ(store_.records().heap_string_bytes(), 0);
}

TEST_F(StoreTest, EveryKindOfChangeChangesTheStamp) {
  const Key key{0, "k"};
  const std::function<void()> changes[] = {
      [&] { store_.set(key, "new"); },
      [&] { store_.edit<Text>(key)->bytes += '!'; },
      [&] { store_.erase(key); },
      [&] { store_.set_expiry(key, kNoExpiry); },
      [&] {
        store_.rename(key, {1, "k"});
      },
      [&] { store_.flush(0); },
      [&] { store_.swap(0, 2); },
      [&] {
        pass(11);
        Expirer(store_).step();
      },
  };
  for (const auto& change : changes) {
    store_.set(key, "old", store_.now_ms() + 10);
    ASSERT_TRUE(publish("k", grant_));
    ASSERT_TRUE(stamp_holds(grant_));
    change();
    EXPECT_FALSE(stamp_holds(grant_)) << "change " << &change - changes;
    EXPECT_EQ(read_one_sided(grant_, 1), "old");
  }
}

TEST_F(StoreTest, AnEditedStringIsPublishedOnlyOnceItIsLeftAlone) {
  for (int i = 0; i < 5; ++i) {
    store_.edit<Text>({0, "k"})->bytes += 'x';
    EXPECT_FALSE(publish("k", grant_));
  }
  EXPECT_FALSE(publish("k", grant_));
  ASSERT_TRUE(publish("k", grant_));
  EXPECT_EQ(read_one_sided(grant_, 1), "xxxxx");
}

TEST_F(StoreTest, AValueWithNoRoomWaitsOnTheHeap) {
  for (int i = 0; i < 40; ++i) store_.set({0, std::to_string(i)}, std::string(2000, 'f'));
  const std::string value(5000, 'v');
  store_.set({0, "late"}, value);
  EXPECT_FALSE(publish("late", grant_));
  EXPECT_EQ(get("late"), value);

  for (int i = 0; i < 40; ++i) store_.erase({0, std::to_string(i)});
  ASSERT_TRUE(publish("late", grant_));
  EXPECT_EQ(read_one_sided(grant_, 4), value);
  EXPECT_EQ(store_.records().heap_string_bytes(), 0);
}

TEST_F(StoreTest, OnlySlabsThatWereUsedAndHaveStayedFreeAreIdle) {
  const auto wipe_idle_slabs = [this] {
    arena().note_idle_slabs();
    size_t wiped = 0;
    for (; arena().has_idle_slab(); ++wiped) std::ranges::fill(arena().take_idle_slab(), 0);
    return wiped;
  };
  EXPECT_EQ(wipe_idle_slabs() + wipe_idle_slabs(), 0);
  store_.set({0, "k"}, std::string(20 * kSlabBytes, 'a'));
  store_.set({0, "k"}, "short");
  EXPECT_EQ(wipe_idle_slabs(), 0);

  const std::string value(8 * kSlabBytes, 'b');
  store_.set({0, "k"}, value);
  EXPECT_EQ(wipe_idle_slabs(), 12);
  EXPECT_EQ(wipe_idle_slabs(), 0);
  EXPECT_EQ(get("k"), value);
}

TEST_F(StoreTest, CompactionLeavesFlushedRecordsAlone) {
  const std::string value(20, 'v');
  for (int i = 0; i < 1300; ++i) store_.set({i % 8 == 0 ? 1 : 0, std::to_string(i)}, value);
  for (int i = 1; i < 1300; i += 2) store_.erase({0, std::to_string(i)});
  ASSERT_TRUE(compactor_.has_work());
  store_.flush(1);
  EXPECT_FALSE(compactor_.has_work());
  store_.disposer().finish();
  tidy();
  EXPECT_GT(compactor_.moved_bytes(), 0);
  EXPECT_EQ(get("2"), value);
}

TEST(StoreLendingTest, AQueuedReplyKeepsItsBytes) {
  constexpr size_t kSlabBytes = size_t{256} << 10;
  std::vector<uint64_t> memory(16 * kSlabBytes / 8);
  const MemoryConfig config;
  Store store({reinterpret_cast<char*>(memory.data()), 16 * kSlabBytes}, kSlabBytes, config, 1000);
  const Update update(store, 1);
  // The first could be overwritten in place, and the second's slabs could be reused.
  for (const size_t bytes : {resp::Output::kLendBytes, 2 * kSlabBytes}) {
    store.set({0, "k"}, std::string(bytes, 'a'));
    resp::Output output;
    store.string(*store.find({0, "k"}, Lookup::kRead)).write({output, resp::Protocol::kResp2});
    for (int i = 0; i < 40; ++i) store.set({0, "k"}, std::string(bytes, 'b'));
    EXPECT_EQ(output.take_string().find('b'), std::string::npos) << bytes;
  }
}

TEST_F(StoreTest, EvictionKeepsWhatIsUsedAndWhatMayNotGo) {
  for (const EvictionPolicy policy :
       {EvictionPolicy::kAllKeysLru, EvictionPolicy::kAllKeysLfu, EvictionPolicy::kVolatileLru,
        EvictionPolicy::kVolatileRandom, EvictionPolicy::kVolatileTtl}) {
    config_ = {.maxmemory = 20'000, .policy = policy};
    Evictor evictor(store_, config_);
    store_.set({0, "kept"}, "v");
    for (int i = 0; i < 3000; ++i) {
      update_.reset();
      const int64_t now_ms = store_.now_ms() + 5;
      ASSERT_EQ(evictor.make_room(Evictor::Demand::kMayGrow, now_ms), Evictor::Room::kEnough);
      update_.emplace(store_, now_ms);
      ASSERT_LE(store_.used_bytes(), config_.maxmemory);
      store_.set({0, std::to_string(i)}, std::string(50, 'v'), store_.now_ms() + 1'000'000);
      if (!is_volatile(policy)) get("kept");
    }
    EXPECT_EQ(get("kept"), "v") << static_cast<int>(policy);
    store_.flush(0);
  }
}

class SessionsTest : public StoreTest, protected Sessions::Link {
 protected:
  static constexpr int64_t kLeaseNs = 1'000'000'000;

  void announce(std::span<const protocol::Retirement> retirements) override {
    announced_ = retirements.back().sequence;
  }
  void ended() override { ended_ = true; }

  void retire_slabs(size_t slabs = 6) {
    store_.set({0, "k"}, std::string(slabs * kSlabBytes, 'v'));
    ASSERT_TRUE(publish("k", grant_));
    store_.erase({0, "k"});
  }
  bool slabs_wait_at(int64_t now_ns) {
    sessions_.advance(now_ns);
    return arena().waiting_slabs() > 0;
  }

  Sessions sessions_{arena(), kLeaseNs};
  Sessions::Session& session_ = sessions_.attach(*this);
  uint64_t announced_ = 0;
  bool ended_ = false;
};

TEST_F(SessionsTest, AnAcknowledgementFreesTheSlabsAtOnce) {
  sessions_.renew(session_, 0);
  retire_slabs();
  EXPECT_TRUE(slabs_wait_at(1));
  sessions_.acknowledge(session_, announced_);
  EXPECT_FALSE(slabs_wait_at(2));
  EXPECT_FALSE(ended_);
}

TEST_F(SessionsTest, TheMoreSessionsThereAreTheMoreSlabsAreAnnouncedTogether) {
  sessions_.renew(session_, 0);
  for (int i = 0; i < 40; ++i) sessions_.attach(*this);
  retire_slabs();
  EXPECT_FALSE(sessions_.has_work());
  sessions_.advance(1);
  EXPECT_EQ(announced_, 0);
  retire_slabs();
  EXPECT_TRUE(sessions_.has_work());
  sessions_.advance(2);
  EXPECT_GE(announced_, 10);
}

TEST_F(SessionsTest, AFewSlabsWaitOnlyForAQuarterOfALeaseAndWhileOthersAreFree) {
  sessions_.renew(session_, 0);
  retire_slabs(2);
  sessions_.advance(kLeaseNs / 4 - 1);
  EXPECT_EQ(announced_, 0);
  sessions_.advance(kLeaseNs / 4);
  EXPECT_EQ(announced_, 1);

  retire_slabs(2);
  EXPECT_FALSE(sessions_.has_work());
  while (arena().allocate_slab(Claim::kWrite) != nullptr) {
  }
  EXPECT_TRUE(sessions_.has_work());
}

TEST_F(SessionsTest, RenewingWithoutAcknowledgingHoldsThemForOneLeaseAtMost) {
  sessions_.renew(session_, 0);
  retire_slabs();
  EXPECT_TRUE(slabs_wait_at(100));
  EXPECT_EQ(sessions_.renew(session_, kLeaseNs), 100);
  EXPECT_TRUE(slabs_wait_at(kLeaseNs + 100));
  EXPECT_FALSE(slabs_wait_at(kLeaseNs + 100 + protocol::margin_ns(kLeaseNs)));
  EXPECT_TRUE(ended_);
}

TEST_F(SessionsTest, AClosedConnectionIsNoAcknowledgement) {
  sessions_.renew(session_, 0);
  Sessions::detach(session_);
  retire_slabs();
  EXPECT_TRUE(slabs_wait_at(kLeaseNs));
  EXPECT_FALSE(slabs_wait_at(2 * kLeaseNs));
  EXPECT_EQ(sessions_.size(), 0);
}

TEST_F(SessionsTest, ALapsedSessionThatMissedNothingGoesOn) {
  sessions_.renew(session_, 0);
  sessions_.advance(10 * kLeaseNs);
  EXPECT_EQ(sessions_.renew(session_, 10 * kLeaseNs), kLeaseNs);
  EXPECT_FALSE(ended_);
}

}  // namespace
}  // namespace stele::server
