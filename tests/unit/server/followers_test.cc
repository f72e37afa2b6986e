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

class FollowersTest : public testing::Test {
 protected:
  void set(Key key, std::string_view value) {
    const Update update(store_, 0);
    store_.set(key, value);
  }
  void write(Key key, std::string_view value) {
    set(key, value);
    followers_.push_changes(0);
  }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>(8192);
  MemoryConfig config_;
  Store store_{{reinterpret_cast<char*>(memory_.data()), memory_.size() * 8}, 4096, config_, 0};
  Followers followers_{store_};
  RecordingLink link_;
};

TEST_F(FollowersTest, PushesOnlyTheLastOfSeveralChangesToTheKeyFollowed) {
  followers_.follow(link_, {2, "k"});
  set({2, "k"}, "x");
  set({0, "k"}, "xx");
  set({2, "other"}, "xxx");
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
  set({0, "k"}, "v");
  followers_.follow(link_, {0, "k"});
  for (int i = 0; i < 10; ++i) {
    {
      const Update update(store_, 0);
      store_.edit<Text>({0, "k"})->bytes += "more";
    }
    followers_.push_changes(0);
  }
  {
    const Update update(store_, 0);
    store_.erase({0, "k"});
  }
  followers_.push_changes(0);
  EXPECT_TRUE(link_.pushed.empty());
  write({0, "k"}, "back");
  EXPECT_EQ(link_.pushed, std::vector<std::string>{"0 k 4"});
}

TEST_F(FollowersTest, AChangeIsNotDueBeforeItsUpdateCommits) {
  followers_.follow(link_, {0, "k"});
  {
    const Update update(store_, 0);
    store_.set({0, "k"}, "v");
    EXPECT_FALSE(followers_.has_work());
  }
  EXPECT_TRUE(followers_.has_work());
}

TEST_F(FollowersTest, AForgottenLinkHearsNothingMore) {
  RecordingLink other;
  followers_.follow(link_, {0, "k"});
  followers_.follow(other, {0, "k"});
  set({0, "k"}, "v");
  followers_.forget(link_);
  followers_.push_changes(0);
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
