#include "server/cluster/choices.h"

#include <gtest/gtest.h>

namespace stele::server {
namespace {

class ChoicesTest : public testing::Test {
 protected:
  // Its host is its name's first letter.
  cluster::Member add_server(const std::string& name) {
    state_.servers[name] = {{.host_id = name.substr(0, 1), .process = name}, ++revision_};
    return {name, revision_, name.substr(0, 1)};
  }
  void add_shard(std::string_view slots, const std::vector<std::string>& members) {
    cluster::ShardRecord& record = state_.shards.emplace_back();
    record.slots = protocol::parse_slots(slots).value_or(protocol::SlotSet());
    for (const std::string& name : members) record.members.push_back(add_server(name));
    state_.plan.shards.push_back({record.slots, members});
  }
  std::string spare_for(size_t shard) {
    return choose_spare(state_, shard, [](int64_t) { return true; })
        .value_or(cluster::Member{"none"})
        .name;
  }

  cluster::State state_;
  int64_t revision_ = 0;
};

TEST_F(ChoicesTest, ASpareIsOnAnotherHostAndNotMeantForAnotherShard) {
  add_shard("0-99", {"a1"});
  add_shard("100-199", {"b1"});
  add_server("a2");
  EXPECT_EQ(spare_for(0), "none");
  add_server("c1");
  add_server("d1");
  state_.plan.shards[1].servers.emplace_back("c1");
  EXPECT_EQ(spare_for(0), "d1");
  EXPECT_EQ(spare_for(1), "c1");
}

TEST_F(ChoicesTest, ARestartedServerIsLeftForItsOwnShard) {
  add_shard("0-99", {"a1"});
  add_shard("100-199", {"b1", "c1"});
  add_server("c1");
  EXPECT_EQ(spare_for(0), "none");
  EXPECT_FALSE(may_found(state_, 1));
  state_.servers.erase("b1");
  EXPECT_TRUE(may_found(state_, 1));
  EXPECT_EQ(founding_rank(state_, 1, "c1"), 0);
  EXPECT_EQ(founding_rank(state_, 1, "d1"), 1);
}

TEST_F(ChoicesTest, ADrainedMemberIsReplacedOnItsOwnHostBeforeItGoes) {
  add_shard("0-99", {"a1", "b1"});
  const cluster::Member spare = add_server("b2");
  EXPECT_EQ(spare_for(0), "none");
  state_.plan.drains.push_back({"b1", "b1"});
  EXPECT_EQ(spare_for(0), "b2");
  EXPECT_EQ(surplus_member(state_, 0), nullptr);
  EXPECT_TRUE(successors(state_, 0).empty());
  state_.shards[0].members.push_back(spare);
  EXPECT_EQ(surplus_member(state_, 0)->name, "b1");
}

TEST_F(ChoicesTest, SlotsMoveInPartsAndOnlyToAShardWithItsCopies) {
  add_shard("0-16383", {"a1", "b1"});
  add_shard("", {"c1"});
  state_.plan.shards[1].slots = *protocol::parse_slots("8192-16383");
  state_.plan.shards[0].slots = ~state_.plan.shards[1].slots;
  EXPECT_TRUE(due_moves(state_, 0).empty());
  state_.shards[1].members.push_back(add_server("d1"));
  ASSERT_EQ(due_moves(state_, 0).size(), 1);
  EXPECT_EQ(protocol::format_slots(due_moves(state_, 0)[0].slots), "8192-10239");
}

}  // namespace
}  // namespace stele::server
