#include "server/types/sorted_set.h"

#include <gtest/gtest.h>

#include <cmath>

namespace stele::server {
namespace {

using SortedModel = std::vector<std::pair<double, std::string>>;

SortedModel members_at(const SortedSet& set, Ranks ranks, bool downwards) {
  SortedModel members;
  set.order().visit(ranks, downwards,
                    [&](Scored member) { members.emplace_back(member.score, member.name); });
  return members;
}

// Each step down leaves at most three quarters of the nodes.
void expect_balanced(const SortedSet& set) {
  EXPECT_LE(set.order().height(), 1 + std::log(set.size() + 1) / std::log(4.0 / 3));
}

TEST(SortedSet, AgreesWithASortedVector) {
  Random random(1);
  SortedSet set;
  SortedModel model;
  for (int step = 0; step < 8000; ++step) {
    const std::string name = std::to_string(random.below(600));
    const auto held = std::find_if(model.begin(), model.end(),
                                   [&](const auto& member) { return member.second == name; });
    const bool present = held != model.end();
    ASSERT_EQ(set.rank(name), present ? std::optional<size_t>(held - model.begin()) : std::nullopt);
    ASSERT_EQ(set.score(name), present ? std::optional(held->first) : std::nullopt);

    const size_t first = random.below(model.size() + 1);
    const Ranks ranks{first, random.below(model.size() - first + 1)};
    const auto start = model.begin() + static_cast<ptrdiff_t>(ranks.first);
    const auto stop = model.begin() + static_cast<ptrdiff_t>(ranks.end());
    if (const uint64_t action = random.below(200); action == 0) {
      set.erase(ranks);
      model.erase(start, stop);
    } else if (action < 10) {
      SortedModel run(start, stop);
      ASSERT_EQ(members_at(set, ranks, false), run);
      std::reverse(run.begin(), run.end());
      ASSERT_EQ(members_at(set, ranks, true), run);
      expect_balanced(set);
    } else if (action < 50) {
      ASSERT_EQ(set.erase(name), present);
      if (present) model.erase(held);
    } else {
      const std::pair member(static_cast<double>(random.below(50)), name);
      set.set({name, member.first});
      if (present) model.erase(held);
      model.insert(std::lower_bound(model.begin(), model.end(), member), member);
    }
    ASSERT_EQ(set.size(), model.size());
  }
  EXPECT_EQ(members_at(static_cast<SortedSet&>(*set.clone()), {0, set.size()}, false), model);
  set.erase(Ranks{0, set.size()});
  EXPECT_EQ(set.memory_bytes(), SortedSet().memory_bytes());
}

TEST(SortedSet, StaysBalancedAsASlidingWindow) {
  SortedSet set;
  for (int i = 0; i < 20'000; ++i) {
    set.set({std::to_string(i), static_cast<double>(i)});
    if (i % 2000 != 1999) continue;
    expect_balanced(set);
    set.erase(Ranks{i % 4000 == 1999 ? 0 : size_t{1}, 1500});
    expect_balanced(set);
  }
  EXPECT_EQ(set.size(), 5000);
}

}  // namespace
}  // namespace stele::server
