#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <string>

#include "common/bypass/credit.h"
#include "common/bypass/proxy_end.h"

namespace stele::bypass {
namespace {

// Released libraries and proxies share this layout.
TEST(Link, KeepsItsLayout) {
  EXPECT_EQ(kVersion, 1);
  EXPECT_EQ(offsetof(Link, socket_received), 16);
  EXPECT_EQ(offsetof(Link, offer), 128);
  EXPECT_EQ(offsetof(Link, application_cpu), 384);
  EXPECT_EQ(offsetof(Link, requests), 4096);
  EXPECT_EQ(sizeof(Link), 580 << 10);
}

TEST(ProxyEnd, StaysInBoundsWhateverTheLinkHolds) {
  const auto link = std::make_unique<Link>();
  ProxyEnd end(*link, 0, 0);
  std::mt19937_64 random(1);
  std::string bytes(2 * kReplyRingBytes, 'x');
  size_t written = 0;
  size_t sent = 0;
  int impossible = 0;
  for (int i = 0; i < 3000; ++i) {
    link->gate = random() >> random() % 64;
    link->offer = random() >> random() % 64;
    const std::optional<size_t> taken = end.read_ring(bytes);
    impossible += !taken;
    ASSERT_LE(taken.value_or(0), kRequestRingBytes);

    const std::string_view reply(bytes.data(), random() % bytes.size() >> random() % 16);
    if (end.backlog() == 0) written += end.write_ring({&reply, 1});
    ASSERT_LE(end.unclaimed(), kReplyRingBytes);
    link->offer = random();
    if (random() % 2 == 0) continue;
    end.take_back([&](std::string_view back) {
      EXPECT_GE(back.data(), std::begin(link->replies.bytes));
      EXPECT_LE(back.data() + back.size(), std::end(link->replies.bytes));
      const size_t count = random() % 4 == 0 ? back.size() / 2 : back.size();
      sent += count;
      return count;
    });
    ASSERT_LE(sent + end.backlog(), written);
  }
  EXPECT_GT(impossible, 0);
  EXPECT_GT(sent, 0);
}

using TestCredit = Credit<Odds{.loss = 3, .min_pause = 16, .max_pause = 256}>;

// How many of 10,000 chances it takes, if `wins` of every `out_of` tries win.
int tries(TestCredit& credit, int wins, int out_of) {
  int count = 0;
  for (int chance = 0; chance < 10'000; ++chance) {
    if (credit.allows()) count++ % out_of < wins ? credit.win() : credit.lose();
  }
  return count;
}

TEST(Credit, TakesEveryChanceWhileWinsPayForLosses) {
  TestCredit credit;
  EXPECT_EQ(tries(credit, 4, 5), 10'000);
}

TEST(Credit, OnlyProbesWhileItLosesAndComesBackWhenItWins) {
  TestCredit credit;
  EXPECT_LT(tries(credit, 0, 1), 50);
  EXPECT_LT(tries(credit, 1, 2), 100);
  EXPECT_GT(tries(credit, 1, 1), 10'000 - 256);
}

}  // namespace
}  // namespace stele::bypass
