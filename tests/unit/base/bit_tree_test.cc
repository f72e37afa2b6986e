#include "common/base/bit_tree.h"

#include <gtest/gtest.h>

#include <set>

#include "common/base/hash.h"

namespace stele {
namespace {

TEST(BitTreeTest, AgreesWithASetAtEveryDensity) {
  Random random(3);
  for (const size_t range : {50, 5000, 300'000, 20'000'000}) {
    BitTree tree;
    std::set<size_t> model;
    for (int step = 0; step < 20'000; ++step) {
      const size_t probe = random.below(range);
      const auto next = model.lower_bound(probe);
      ASSERT_EQ(tree.next(probe), next == model.end() ? BitTree::kNone : *next);
      ASSERT_EQ(tree.contains(probe), model.contains(probe));
      if (random.below(40) >= model.size()) {
        tree.insert(probe);
        model.insert(probe);
      } else {
        const size_t member = next == model.end() ? probe : *next;
        tree.erase(member);
        model.erase(member);
      }
    }
  }
}

}  // namespace
}  // namespace stele
