#include "server/export/followers.h"

#include <gtest/gtest.h>

#include <array>

#include "common/protocol/messages.h"

namespace stele::server {
namespace {

struct RecordingLink final : Followers::Link {
  void push(Key key, const protocol::Grant& grant) override {
    pushed.push_back(std::to_string(key.db) + " " + std::string(key.name) + " " +
                     std::to_string(grant.descriptor.value_bytes));
  }

  std::vector<std::string> pushed;  // each as db, key and the value's length
};

class FollowersTest : public testing::Test, Store::Observer {
 protected:
  FollowersTest() { store_.set_observer(this); }

  void write(Key key, std::string_view value) {
    store_.set(key, value);
    followers_.push_changes();
  }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>(8192);
  MemoryConfig config_;
  Store store_{{reinterpret_cast<char*>(memory_.data()), memory_.size() * 8}, 4096, config_, 0};
  Followers followers_{store_};
  RecordingLink link_;

 private:
  void key_changed(Key key) override { followers_.key_changed(key); }
  void database_changing(int /*db*/) override {}
};

TEST_F(FollowersTest, PushesOnlyTheLastOfSeveralChangesToTheKeyFollowed) {
  followers_.follow(link_, {2, "k"});
  store_.set({2, "k"}, "x");
  store_.set({0, "k"}, "xx");
  store_.set({2, "other"}, "xxx");
  write({2, "k"}, "xxxx");
  EXPECT_EQ(link_.pushed, std::vector<std::string>{"2 k 4"});
}

TEST_F(FollowersTest, ARequestIsUsedUpAndAskingTwiceDoesNotDoubleIt) {
  followers_.follow(link_, {0, "k"});
  followers_.follow(link_, {0, "k"});
  for (int i = 0; i < 100; ++i) write({0, "k"}, "v");
  EXPECT_EQ(link_.pushed.size(), Followers::kPushesPerRequest);
  EXPECT_TRUE(followers_.empty());
}

TEST_F(FollowersTest, SaysNothingOfDeletedKeysOrOfStringsThatAreBeingEdited) {
  store_.set({0, "k"}, "v");
  followers_.follow(link_, {0, "k"});
  for (int i = 0; i < 10; ++i) {
    store_.edit<Text>({0, "k"})->bytes += "more";
    followers_.push_changes();
  }
  store_.erase({0, "k"});
  followers_.push_changes();
  EXPECT_TRUE(link_.pushed.empty());
  write({0, "k"}, "back");
  EXPECT_EQ(link_.pushed, std::vector<std::string>{"0 k 4"});
}

TEST_F(FollowersTest, AForgottenLinkHearsNothingMore) {
  RecordingLink other;
  followers_.follow(link_, {0, "k"});
  followers_.follow(other, {0, "k"});
  store_.set({0, "k"}, "v");
  followers_.forget(link_);
  followers_.push_changes();
  EXPECT_TRUE(link_.pushed.empty());
  EXPECT_EQ(other.pushed.size(), 1);
  followers_.forget(other);
  EXPECT_TRUE(followers_.empty());
}

TEST_F(FollowersTest, BoundsFollowersKeysAndTheirLength) {
  followers_.follow(link_, {0, std::string(protocol::kMaxFollowedKeyBytes + 1, 'k')});
  EXPECT_TRUE(followers_.empty());

  std::array<RecordingLink, 2 * Followers::kMaxFollowersOfKey> crowd;
  for (RecordingLink& link : crowd) followers_.follow(link, {0, "k"});
  write({0, "k"}, "v");
  EXPECT_EQ(followers_.pushes(), Followers::kMaxFollowersOfKey);

  for (int i = 0; i < 100'000; ++i) followers_.follow(link_, {1, std::to_string(i)});
  write({0, "k"}, "v");
  EXPECT_EQ(followers_.pushes(), Followers::kMaxFollowersOfKey);
  write({1, "99999"}, "v");
  EXPECT_EQ(link_.pushed, std::vector<std::string>{"1 99999 1"});
}

}  // namespace
}  // namespace stele::server
