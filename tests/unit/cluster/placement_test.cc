#include "tools/cluster/placement.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace stele::cluster::tool {
namespace {

using protocol::kSlotCount;
using protocol::SlotSet;

// What must move at the least: all but a share of each of the `wanted` largest shards.
size_t fewest_moves(const std::vector<SlotSet>& owned, size_t wanted) {
  std::vector<size_t> sizes;
  for (const SlotSet& slots : owned) sizes.push_back(slots.count());
  std::ranges::sort(sizes, std::greater());
  sizes.resize(wanted);
  size_t staying = 0;
  size_t larger = 0;
  for (const size_t size : sizes) {
    staying += std::min(size, kSlotCount / wanted);
    larger += size > kSlotCount / wanted ? 1 : 0;
  }
  return kSlotCount - staying - std::min(larger, kSlotCount % wanted);
}

TEST(ShareSlots, StartsWithOneRangeForEachShard) {
  const std::vector<SlotSet> plan = share_slots({}, 3);
  ASSERT_EQ(plan.size(), 3u);
  EXPECT_EQ(protocol::format_slots(plan[0]), "0-5461");
  EXPECT_EQ(protocol::format_slots(plan[1]), "5462-10922");
  EXPECT_EQ(protocol::format_slots(plan[2]), "10923-16383");
}

TEST(ShareSlots, ShrinksFromTheHighestNumberAndGrowsBackIntoIt) {
  const std::vector<SlotSet> three = share_slots(share_slots({}, 5), 3);
  ASSERT_EQ(three.size(), 5u);
  EXPECT_TRUE(three[3].none() && three[4].none());
  const std::vector<SlotSet> four = share_slots(three, 4);
  EXPECT_EQ(four[3].count(), 4096u);
  EXPECT_TRUE(four[4].none());
}

TEST(ShareSlots, IsEvenAndMovesTheFewestEvenAfterAnInterruption) {
  std::mt19937 dice(1);
  std::vector<SlotSet> owned = share_slots({}, 1);
  for (int round = 0; round < 40; ++round) {
    const size_t wanted = 1 + dice() % (round % 10 == 9 ? 100 : 9);
    const std::vector<SlotSet> plan = share_slots(owned, wanted);
    ASSERT_EQ(plan.size(), std::max(owned.size(), wanted));
    const size_t fewest = fewest_moves(owned, wanted);
    owned.resize(plan.size());
    SlotSet all;
    size_t shards = 0;
    size_t moves = 0;
    for (size_t shard = 0; shard < plan.size(); ++shard) {
      ASSERT_TRUE((all & plan[shard]).none());
      all |= plan[shard];
      moves += (plan[shard] & ~owned[shard]).count();
      if (plan[shard].none()) continue;
      ++shards;
      EXPECT_LE(plan[shard].count() - kSlotCount / wanted, 1u);
    }
    EXPECT_TRUE(all.all());
    EXPECT_EQ(shards, wanted);
    EXPECT_EQ(moves, fewest);

    const SlotSet moved = ~SlotSet() >> (round % 2 == 0 ? 0 : dice() % kSlotCount);
    for (size_t shard = 0; shard < plan.size(); ++shard) {
      owned[shard] = (plan[shard] & moved) | (owned[shard] & ~moved);
    }
  }
}

// Host 'a' has the spares "a0", "a1" and so on.
std::map<std::string, Host> hosts_with(const std::vector<size_t>& spares) {
  std::map<std::string, Host> hosts;
  for (size_t host = 0; host < spares.size(); ++host) {
    const std::string id(1, static_cast<char>('a' + host));
    for (size_t i = 0; i < spares[host]; ++i) hosts[id].spares.push_back(id + std::to_string(i));
  }
  return hosts;
}

TEST(PlaceShards, KeepsCopiesApartWheneverThatCanBeDone) {
  std::mt19937 dice(2);
  size_t placements = 0;
  for (int round = 0; round < 1000; ++round) {
    const size_t shards = 1 + dice() % 6;
    const size_t copies = 1 + dice() % 3;
    std::vector<size_t> spares(1 + dice() % 5);
    size_t usable = 0;
    for (size_t& count : spares) usable += std::min(count = dice() % 8, shards);

    const auto placed = place_shards(hosts_with(spares), shards, copies);
    ASSERT_EQ(placed.has_value(), usable >= shards * copies);
    if (!placed) continue;
    ++placements;
    std::set<std::string> used;
    for (const std::vector<std::string>& servers : *placed) {
      std::set<char> hosts;
      for (const std::string& server : servers) hosts.insert(server.front());
      EXPECT_EQ(hosts.size(), copies);
      used.insert(servers.begin(), servers.end());
    }
    EXPECT_EQ(used.size(), shards * copies);
  }
  EXPECT_GT(placements, 300u);
}

TEST(PlaceShards, SpreadsMembersAndPrimariesOverLikeHosts) {
  for (size_t hosts = 1; hosts <= 7; ++hosts) {
    for (size_t copies = 1; copies <= std::min<size_t>(hosts, 4); ++copies) {
      for (size_t shards = 1; shards <= 12; ++shards) {
        std::vector<size_t> members(hosts);
        std::vector<size_t> primaries(hosts);
        const auto placed = place_shards(hosts_with(std::vector(hosts, shards)), shards, copies);
        for (const std::vector<std::string>& servers : placed.value()) {
          ++primaries[servers.front().front() - 'a'];
          for (const std::string& server : servers) ++members[server.front() - 'a'];
        }
        SCOPED_TRACE(testing::Message() << hosts << " hosts, " << shards << " x " << copies);
        EXPECT_LE(std::ranges::max(members) - std::ranges::min(members), 1u);
        EXPECT_LE(std::ranges::max(primaries) - std::ranges::min(primaries), 1u);
      }
    }
  }
}

TEST(PlaceShards, CountsWhatTheHostsCarryAlready) {
  std::map<std::string, Host> hosts = hosts_with({1, 1, 1});
  hosts["a"].members = 3;
  hosts["b"].members = hosts["b"].primaries = 1;
  hosts["c"].members = 2;
  EXPECT_EQ(place_shards(hosts, 1, 2).value().front(), (std::vector<std::string>{"c0", "b0"}));
}

}  // namespace
}  // namespace stele::cluster::tool
