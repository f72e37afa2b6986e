#include "server/types/hyperloglog.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <random>
#include <string>

namespace stele::server::hll {
namespace {

// Whatever a client has stored, an edit either changes exactly one register or finds the damage.
TEST(HyperLogLog, SurvivesAnyBytes) {
  std::mt19937 random(1);
  int intact = 0;
  int corrupt = 0;
  for (int round = 0; round < 300; ++round) {
    std::string sketch(empty_sketch());
    const auto observe = [&] {
      return Observation{static_cast<uint32_t>(random() % kRegisters),
                         static_cast<uint8_t>(1 + random() % (random() % 200 == 0 ? 51 : 3))};
    };
    for (size_t i = random() % 100; i > 0; --i) {
      const Probe found = probe(sketch, observe());
      if (found.effect != Probe::Effect::kRaises) continue;
      ASSERT_TRUE(raise(sketch, found, 3000));
    }
    const size_t at = kHeaderBytes + random() % (sketch.size() - kHeaderBytes);
    sketch[at] = static_cast<char>(sketch[at] ^ 1 << random() % 8);
    if (!is_dense(sketch) && random() % 3 == 0) sketch.resize(at + random() % 20, '\x7f');

    Registers expected{};
    const bool valid = merge_into(expected, sketch);
    ++(valid ? intact : corrupt);
    for (int i = 0; i < 50; ++i) {
      const Probe found = probe(sketch, observe());
      const bool done = found.effect == Probe::Effect::kRaises
                            ? raise(sketch, found, random() % 1000)
                            : found.effect == Probe::Effect::kNone;
      ASSERT_TRUE(done || !valid);
      uint8_t& value = expected[found.observation.index];
      value = std::max(value, found.observation.value);
    }
    ASSERT_TRUE(well_formed(sketch, sketch.size()));
    ASSERT_EQ(estimate(sketch), valid ? std::optional(estimate(expected)) : std::nullopt);
    Registers actual{};
    ASSERT_EQ(merge_into(actual, sketch), valid);
    ASSERT_TRUE(!valid || actual == expected);
  }
  EXPECT_GT(intact, 30);
  EXPECT_GT(corrupt, 30);
}

}  // namespace
}  // namespace stele::server::hll
