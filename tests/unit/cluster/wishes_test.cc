// The races and lost replies that the end-to-end tests cannot arrange.
#include "tools/cluster/wishes.h"

#include <gtest/gtest.h>

#include "tools/cluster/health.h"

namespace stele::cluster::tool {
namespace {

// One shard, whose primary is "a" and whose replica is "b", and the spares "c" and "d".
class Wishes : public testing::Test {
 protected:
  Wishes() {
    for (const std::string name : {"a", "b", "c", "d"}) start(name);
    EXPECT_TRUE(apply(create({"id", "secret", 2}, 1, false)(view()).transaction));
    set_members(1, {"a", "b"});
  }

  void start(const std::string& name) {
    const std::string process = std::to_string(listing.revision);
    apply({{}, {{server_key(name), encode(Registration{"host-" + name, {"h", 1}, process})}}});
    statuses[name] = {.contact = Status::Contact::kAnswered, .id = listing.revision};
  }

  void set_members(int64_t epoch, const std::vector<std::string>& names) {
    ShardRecord record{epoch, {}, protocol::SlotSet().set()};
    for (const std::string& name : names) {
      Status& status = statuses[name];
      status.serving = record.members.empty();
      status.role = status.serving ? "primary" : "replica";
      status.shard = 0;
      status.epoch = epoch;
      record.members.push_back({name, status.id, "host-" + name});
    }
    apply({{}, {{shard_key(0), encode(record)}}});
  }

  bool apply(const Transaction& transaction) {
    for (const auto& [key, revision] : transaction.conditions) {
      const auto found = listing.entries.find(key);
      if ((found == listing.entries.end() ? 0 : found->second.revision) != revision) return false;
    }
    ++listing.revision;
    for (const auto& [key, value] : transaction.puts)
      listing.entries[key] = {value, listing.revision};
    for (const std::string& key : transaction.removals) listing.entries.erase(key);
    return true;
  }

  View view() const {
    View seen{{}, statuses};
    seen.state.update(listing);
    return seen;
  }

  Listing listing;
  std::map<std::string, Status, std::less<>> statuses;
};

TEST_F(Wishes, AFailoverWhoseReplyWasLostIsNotAskedForTwice) {
  const Wish wish = failover(0);
  const Step ask = wish(view());
  EXPECT_EQ(wish(view()).kind, Step::Kind::kWrite);
  ASSERT_TRUE(apply(ask.transaction));
  EXPECT_EQ(wish(view()).kind, Step::Kind::kWait);
  set_members(2, {"b", "a"});
  EXPECT_EQ(wish(view()).text, "b is the primary of shard 0");
}

TEST_F(Wishes, OfTwoAtOnceNeitherUndoesTheOther) {
  const Wish grow = rebalance(2);
  const Step growing = grow(view());
  ASSERT_TRUE(apply(drain("d")(view()).transaction));
  EXPECT_FALSE(apply(growing.transaction));
  EXPECT_EQ(grow(view()).kind, Step::Kind::kLack);

  start("e");
  ASSERT_TRUE(apply(grow(view()).transaction));
  EXPECT_TRUE(view().state.drains("d"));
  EXPECT_EQ(view().state.plan.shards[1].servers, (std::vector<std::string>{"c", "e"}));
  EXPECT_EQ(grow(view()).kind, Step::Kind::kWait);
  ASSERT_TRUE(apply(rebalance(1)(view()).transaction));
  EXPECT_THROW(grow(view()), Failure);
}

TEST_F(Wishes, ForgettingFailsIfTheServerHasMeanwhileBecomeTheLastMember) {
  statuses["a"] = {};
  const Step forgetting = forget("a", false)(view());
  start("b");
  EXPECT_FALSE(apply(forgetting.transaction));
  EXPECT_THROW(forget("a", false)(view()), Failure);
  EXPECT_TRUE(apply(forget("a", true)(view()).transaction));
}

TEST_F(Wishes, AServerThatTurnsUsAwayIsNotTakenForDead) {
  statuses["c"] = {.contact = Status::Contact::kTurnedAway};
  EXPECT_THROW(forget("c", false)(view()), Failure);
  statuses["c"] = parse_status("c", "cluster_name:other\r\n");
  EXPECT_EQ(forget("c", false)(view()).kind, Step::Kind::kWrite);
}

TEST_F(Wishes, HealthGoesByWhatTheVeryMembersSay) {
  EXPECT_EQ(assess(view()).level, Health::Level::kHealthy);
  statuses["c"] = {};
  EXPECT_EQ(assess(view()).level, Health::Level::kHealthy);

  start("b");
  Health health = assess(view());
  EXPECT_EQ(health.level, Health::Level::kDegraded);
  EXPECT_EQ(health.problems.at(0), "shard 0's replica b has started afresh");

  statuses["a"].epoch = 0;
  EXPECT_EQ(assess(view()).level, Health::Level::kDown);
}

}  // namespace
}  // namespace stele::cluster::tool
